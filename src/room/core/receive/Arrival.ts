import type { Frame } from '../wire/frame';
import type { Ping } from '../wire/ping';

/** What the rules need to know of a packet from the reliable channel. */
export interface Arrival {
  /** As the server stamped them. Either may be empty. */
  readonly identity: string;
  readonly sid: string;
  readonly sequence: number;
  readonly size: number;
  readonly frame?: Frame;
  /** Whether an agent sent it in another's name, so that the SID is not that identity's. */
  readonly isOnBehalf: boolean;
  readonly isEncrypted: boolean;
  readonly ping?: Ping;
}

/** Where the packets of each sender go, in their order. No method may call back into the rules. */
export interface Recipient<P> {
  /** For an encrypted packet of a fork, `decrypted` must be called later, with the outcome. */
  deliver(packet: P, decrypted?: (isReadable: boolean) => void): void;
  gap(identity: string, count: number | undefined): void;
}
