import type { Ticket } from '../../api';
import { Client } from './Client';

/** Says what it is told to, and keeps a transcript that the caller can fetch. */
export class Agent extends Client {
  private readonly history: string[] = [];

  constructor(ticket: Ticket) {
    super(ticket);
    this.room.registerRpcMethod('transcript', async ({ payload: from }) =>
      JSON.stringify(this.history.slice(Number(from))),
    );
  }

  say(text: string) {
    const attributes = { n: String(this.history.push(text) - 1) };
    this.room.localParticipant
      .sendText(text, { topic: 'lk.transcription', attributes })
      .catch(console.warn);
  }
}
