import type * as Sdk from '../../../src/test/bed/sdk';
import type { Ticket } from '../../api';
import { Client } from './Client';

/** The user's side of a call. */
export class Caller extends Client {
  /** The numbers of the agent's lines that came, and of ours that it answered. */
  readonly heard = new Set<number>();
  readonly answered = new Set<number>();
  /** From then on, React's `useAgent` would stay `failed`. */
  sawAgentLeave = false;
  private readonly audio = document.body.appendChild(new Audio());
  private voice?: Sdk.RemoteTrack;
  private isListening = false;

  constructor(ticket: Ticket) {
    super(ticket);
    this.room.on('participantDisconnected', () => (this.sawAgentLeave = true));
    this.room.on('trackSubscribed', (track) => {
      this.voice?.detach(this.audio);
      this.voice = track;
      this.listen(this.isListening);
    });
    this.room.registerTextStreamHandler('lk.transcription', (reader) => {
      const { n, answers } = reader.info.attributes ?? {};
      const note = () => (answers ? this.answered.add(Number(answers)) : this.heard.add(Number(n)));
      reader.readAll().then(note, console.warn);
    });
  }

  get hasVoice() {
    return !!this.voice;
  }

  /** Muting would not last: the SDK unmutes an element whenever it attaches a track. */
  listen(isListening: boolean) {
    this.isListening = isListening;
    if (isListening) this.voice?.attach(this.audio);
    else this.voice?.detach(this.audio);
  }
}
