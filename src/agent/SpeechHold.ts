import type { AudioOutput, Session } from './options';
import { warn } from './sdk';

/** These wait for the speech to end, and nobody may be left to hear it. */
const CLOSING_METHODS = ['close', 'shutdown', 'drain'];

/** One output's two holds: ours, and the framework's for a suspected interruption. It plays when neither holds. */
class Gate {
  private isOurs = false;

  private isTheirs = false;

  private readonly pause: () => void;

  private readonly resume: () => void;

  constructor(output: AudioOutput) {
    this.pause = output.pause.bind(output);
    this.resume = output.resume.bind(output);
    output.pause = () => {
      this.isTheirs = true;
      this.pause();
    };
    output.resume = () => {
      this.isTheirs = false;
      if (!this.isOurs) this.resume();
    };
  }

  set(isHeld: boolean): void {
    if (isHeld === this.isOurs) return;
    this.isOurs = isHeld;
    if (isHeld) this.pause();
    else if (!this.isTheirs) this.resume();
  }
}

/** Pauses a session's audio output, whichever that is at the time. */
export class SpeechHold {
  private output?: AudioOutput | null;

  private gate?: Gate;

  private isClosing = false;

  private hasWarned = false;

  constructor(readonly session: Session) {
    for (const name of CLOSING_METHODS) {
      const method = Reflect.get(session, name)?.bind(session);
      if (!method) continue;
      Reflect.set(session, name, (...args: unknown[]) => {
        this.isClosing = true;
        this.gate?.set(false);
        return method(...args);
      });
    }
  }

  /** Call it often: the session sets its output when it starts, and an avatar replaces that. */
  set(isHeld: boolean): void {
    const { audio } = this.session.output;
    if (audio !== this.output) {
      this.gate?.set(false);
      this.output = audio;
      this.gate = audio?.canPause ? new Gate(audio) : undefined;
      this.isClosing = false;
    }
    this.gate?.set(isHeld && !this.isClosing);
    if (!audio || this.gate || this.hasWarned) return;
    this.hasWarned = true;
    warn("the session's audio output cannot pause, so the agent talks on while its user is away");
  }
}
