// Runs in a hidden frame, so that each participant has its own SDK and its own route to the server.
import { Wire } from '../../src/test/bed/page/Wire';
import { numberIn, numbered } from '../../src/test/bed/page/records';
import { rerouteCandidates } from '../../src/test/bed/page/rerouteCandidates';
import type * as Sdk from '../../src/test/bed/sdk';
import type { Ticket } from '../api';

declare const LivekitClient: typeof Sdk;

const wire = new Wire();

/** All that the SDK tells the app. */
export interface Witness {
  arrived(n: number, named: boolean): void;
  failed(n: number): void;
  gap(): void;
  stateChanged(): void;
}

/** The same app code runs on both builds. */
export class Participant {
  private readonly room = new LivekitClient.Room();

  constructor(
    private readonly ticket: Ticket,
    private readonly witness: Witness,
  ) {
    rerouteCandidates(ticket.serverPort, ticket.relayPort);
    this.room
      .on('connectionStateChanged', () => witness.stateChanged())
      .on('dataReceived', (payload, sender) => witness.arrived(numberIn(payload)!, !!sender))
      .on('dataGapDetected', () => witness.gap())
      .on('dataDeliveryFailed', ({ payload }) => payload && witness.failed(numberIn(payload)!));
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

  send(n: number) {
    this.room.localParticipant
      .publishData(numbered(n), { reliable: true })
      .catch(() => this.witness.failed(n));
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
