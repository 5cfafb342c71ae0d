import { Wire } from '../../../src/test/bed/page/Wire';
import { rerouteCandidates } from '../../../src/test/bed/page/rerouteCandidates';
import type * as Sdk from '../../../src/test/bed/sdk';
import type { Ticket } from '../../api';

declare const LivekitClient: typeof Sdk;

const wire = new Wire();

/** What a chat app can show beside a line that it sent. */
export type Tick = 'queued' | 'sent' | 'accepted' | 'confirmed' | 'failed';

/** A room, and the faults that are caused from within. The same app code runs on both builds. */
export class Client {
  protected readonly room: Sdk.Room;

  constructor(private readonly ticket: Ticket) {
    rerouteCandidates(ticket.serverPort, ticket.relayPort);
    this.room = new LivekitClient.Room();
  }

  get state(): string {
    return this.room.state;
  }

  knows(identity: string) {
    return this.room.remoteParticipants.has(identity);
  }

  connect() {
    return this.room.connect(this.ticket.url, this.ticket.token, { rtcConfig: { iceServers: [] } });
  }

  /** Upstream ignores `onDelivery`, so there the promise is all that the app has to go by. */
  chat(to: string, n: number, text: string, show: (tick: Tick) => void) {
    let hasStatus = false;
    this.room.localParticipant
      .sendText(text, {
        topic: 'lk.chat',
        attributes: { n: String(n) },
        destinationIdentities: [to],
        onDelivery({ state, confirmed }) {
          hasStatus = true;
          show(confirmed.length > 0 ? 'confirmed' : state === 'written' ? 'sent' : state);
        },
      })
      .then(
        () => hasStatus || show('sent'),
        () => show('failed'),
      );
  }

  rejoin() {
    return this.room.simulateScenario('full-reconnect');
  }

  closeChannel() {
    wire.reliable.close();
  }

  async leave() {
    await this.room.disconnect();
    window.frameElement?.remove();
  }
}
