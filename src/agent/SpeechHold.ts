import type { AudioOutput, Session } from './options';
import { warn } from './sdk';

/**
 * These session methods wait for speech to end, so the pause is lifted first or they could hang.
 */
const CLOSING_METHODS = ['close', 'shutdown', 'drain'];

/**
 * Combines two reasons to pause one audio output: ours, and the framework's for a suspected
 * interruption. The output plays only when neither applies.
 */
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

  /**
   * Pauses or resumes. Call it often: the session sets its output late, and an avatar replaces it.
   */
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
