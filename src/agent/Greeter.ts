import { randomInt } from 'node:crypto';
import { writeGreeting } from '../room/link/frame';

/** The waits between greetings that have no answer. A page that may not publish data never gives one. */
const RETRIES = [2000, 4000, 8000, 16_000];
/** A link stands still until its page has been greeted again. */
const RETRY_WITH_LINK = 1000;
const UNSUPPORTED_METHOD = 1400;

export interface GreeterPort {
  call(identity: string, method: string): Promise<unknown>;
  currentLink(identity: string): number;
  /** Whoever holds this identity has no link, and wants none. */
  declined(identity: string): void;
}

interface Offer {
  readonly id: number;
  timer?: NodeJS.Timeout;
}

/** Offers each participant a link, in an RPC that other SDKs refuse without a word to their app. */
export class Greeter {
  private readonly offers = new Map<string, Offer>();

  constructor(private readonly port: GreeterPort) {}

  greet(identity: string): void {
    // An earlier offer may yet be taken up, so its id stays.
    const offer = { id: this.offers.get(identity)?.id ?? randomInt(1, 2 ** 48) };
    this.forget(identity);
    this.offers.set(identity, offer);
    this.send(identity, offer, 0);
  }

  hasOffered(identity: string, id: number): boolean {
    return this.offers.get(identity)?.id === id;
  }

  forget(identity: string): void {
    clearTimeout(this.offers.get(identity)?.timer);
    this.offers.delete(identity);
  }

  clear(): void {
    [...this.offers.keys()].forEach((identity) => this.forget(identity));
  }

  private send(identity: string, offer: Offer, attempt: number): void {
    const { port } = this;
    const current = port.currentLink(identity);
    const [wait, next] = current ? [RETRY_WITH_LINK, 0] : [RETRIES[attempt], attempt + 1];
    if (wait) offer.timer = setTimeout(() => this.send(identity, offer, next), wait).unref();
    // A page answers with a frame too, and only that ends the greeting.
    port.call(identity, writeGreeting({ offer: offer.id, current })).catch((error) => {
      if (error?.code !== UNSUPPORTED_METHOD || this.offers.get(identity) !== offer) return;
      this.forget(identity);
      port.declined(identity);
    });
  }
}
