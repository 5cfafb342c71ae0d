import type { Message } from '../Message';

/**
 * The link to an agent's companion. It replaces frames, which an agent's SDK can neither read nor
 * write.
 */
export interface AgentLink {
  /** Whether the send queue must pause, because the link is not ready or is congested. */
  readonly isBlocking: boolean;
  /** Whether the agent has acked since our channel opened. */
  readonly hasAnswered: boolean;
  /** Whether we have received something that we have not acked to the agent yet. */
  readonly owesAck: boolean;
  /** Whether the agent has asked for heartbeats, to watch our presence. */
  readonly isWatching: boolean;
  /**
   * The link's id, for a heartbeat. 0 while the link is suspended, since another agent may hold the
   * identity.
   */
  readonly beatId: number;
  /** Whether the agent needs no plain copy of this message. */
  replaces(message: Message): boolean;
  /** Takes each message for the agent, once it has its number. */
  carry(message: Message): void;
  /** Whether any number above `after` and up to `last` did not go over the link. */
  misses(after: number, last: number): boolean;
  /**
   * Sends the progress of open streams now. Their chunks go outside the link, so only an ack of
   * that progress confirms them.
   */
  askAboutStreams(): void;
  /** The messages that the agent is not known to have. */
  unconfirmed(): Message[];
  tick(): void;
  end(): void;
}
