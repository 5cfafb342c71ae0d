import type { Ticket } from '../../api';
import { Client } from './Client';

/** The user's side of a call. */
export class Caller extends Client {
  /** The numbers of the agent's lines that came, and of ours that it answered. */
  readonly heard = new Set<number>();
  readonly answered = new Set<number>();
  /** From then on, React's `useAgent` would stay `failed`. */
  sawAgentLeave = false;

  constructor(ticket: Ticket) {
    super(ticket);
    this.room.on('participantDisconnected', () => (this.sawAgentLeave = true));
    this.room.registerTextStreamHandler('lk.transcription', (reader) => {
      const { n, answers } = reader.info.attributes ?? {};
      const note = () => (answers ? this.answered.add(Number(answers)) : this.heard.add(Number(n)));
      reader.readAll().then(note, console.warn);
    });
  }
}
