import { randomInt } from 'node:crypto';
import { writeGreeting } from '../room/link/frame';

/** Retry delays for an unanswered greeting. A page that may not publish data never answers. */
const RETRIES = [2000, 4000, 8000, 16_000];
/**
 * The retry delay if a link exists. It is short, since that link may be stalled until the page
 * answers.
 */
const RETRY_WITH_LINK = 1000;
const UNSUPPORTED_METHOD = 1400;

export interface GreeterPort {
  call(identity: string, method: string): Promise<unknown>;
  currentLink(identity: string): number;
  /** Called when the participant refuses the greeting, as a stock client does. */
  declined(identity: string): void;
}

interface Offer {
  readonly id: number;
  timer?: NodeJS.Timeout;
}

/**
 * Offers each participant a link by calling a reserved RPC method (the "greeting"). Stock SDKs
 * answer UNSUPPORTED_METHOD without involving their app.
 */
export class Greeter {
  private readonly offers = new Map<string, Offer>();

  constructor(private readonly port: GreeterPort) {}

  greet(identity: string): void {
    // Reuse the id of a pending offer, since the page may still accept it.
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
    // A successful response does not stop the retries: the page's link frame does.
    port.call(identity, writeGreeting({ offer: offer.id, current })).catch((error) => {
      if (error?.code !== UNSUPPORTED_METHOD || this.offers.get(identity) !== offer) return;
      this.forget(identity);
      port.declined(identity);
    });
  }
}
