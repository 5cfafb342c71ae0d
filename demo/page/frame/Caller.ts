import type { Ticket } from '../../api';
import { Client } from './Client';

/** The user's side of a call. Upstream never announces a gap. */
export class Caller extends Client {
  /** How each of the agent's lines came, by its number. */
  readonly lines = new Map<number, 'heard' | 'fetched'>();
  /** From then on, React's `useAgent` would stay `failed`. */
  sawAgentLeave = false;

  constructor(ticket: Ticket) {
    super(ticket);
    this.room
      .on('participantDisconnected', () => (this.sawAgentLeave = true))
      .on('dataGapDetected', () => this.fetchTranscript().catch(console.warn));
    this.room.registerTextStreamHandler('lk.transcription', (reader) => {
      const n = Number(reader.info.attributes?.n);
      reader.readAll().then(() => this.lines.set(n, 'heard'), console.warn);
    });
  }

  private async fetchTranscript() {
    let from = 0;
    while (this.lines.has(from)) from++;
    const call = { destinationIdentity: 'agent', method: 'transcript', payload: String(from) };
    const history: string[] = JSON.parse(await this.room.localParticipant.performRpc(call));
    for (let n = from; n < from + history.length; n++) {
      if (!this.lines.has(n)) this.lines.set(n, 'fetched');
    }
  }
}
