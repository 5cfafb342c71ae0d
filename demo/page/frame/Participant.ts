import { numberIn, numbered } from '../../../src/test/bed/page/records';
import type { Ticket } from '../../api';
import { Client } from './Client';

/** What a chat app can show beside a line that it sent. */
export type Tick = 'queued' | 'sent' | 'accepted' | 'confirmed' | 'failed';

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

  /** Upstream ignores `onDelivery`, so there the promise is all that the app has to go by. */
  chat(n: number, text: string, show: (tick: Tick) => void) {
    let hasStatus = false;
    this.room.localParticipant
      .sendText(text, {
        topic: 'lk.chat',
        attributes: { n: String(n) },
        destinationIdentities: ['receiver'],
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
}
