import { numberIn, numbered } from '../../../src/test/bed/page/records';
import type { Ticket } from '../../api';
import { Client } from './Client';

/** All that the SDK tells the app. */
export interface Witness {
  arrived(n: number, named: boolean): void;
  chatArrived(n: number): void;
  failed(n: number): void;
  gap(): void;
  stateChanged(): void;
}

/** Sends and receives numbered messages, and lines of chat. */
export class Participant extends Client {
  constructor(
    ticket: Ticket,
    private readonly witness: Witness,
  ) {
    super(ticket);
    this.room
      .on('connectionStateChanged', () => witness.stateChanged())
      .on('dataReceived', (payload, sender) => witness.arrived(numberIn(payload)!, !!sender))
      .on('dataGapDetected', () => witness.gap())
      .on('dataDeliveryFailed', ({ payload }) => payload && witness.failed(numberIn(payload)!));
    this.room.registerTextStreamHandler('lk.chat', (reader) => {
      reader
        .readAll()
        .then(() => witness.chatArrived(Number(reader.info.attributes?.n)), console.warn);
    });
  }

  send(n: number) {
    this.room.localParticipant
      .publishData(numbered(n), { reliable: true })
      .catch(() => this.witness.failed(n));
  }
}
