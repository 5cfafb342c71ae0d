import type { Message } from '../Message';

/** The link to an agent's companion, which stands in for the frames that the agent cannot speak. */
export interface AgentLink {
  /** Whether the queue has to wait for it. */
  readonly isBlocking: boolean;
  /** Whether the agent has acked since our channel opened. */
  readonly hasAnswered: boolean;
  /** Whether it has yet to hear of something that we got. */
  readonly owesAck: boolean;
  /** Whether the agent wants beats. */
  readonly isWatching: boolean;
  /** The link's id, for a beat. 0 while another agent may hold the identity. */
  readonly beatId: number;
  /** Whether the agent needs no plain copy of this message. */
  replaces(message: Message): boolean;
  /** Takes each message for the agent, once it has its number. */
  carry(message: Message): void;
  /** Whether any number above `after` and up to `last` did not go over the link. */
  misses(after: number, last: number): boolean;
  /** Someone waits for an ack that covers the chunks of open streams, which the link does not carry. */
  askAboutStreams(): void;
  /** The messages that the agent is not known to have. */
  unconfirmed(): Message[];
  tick(): void;
  end(): void;
}
