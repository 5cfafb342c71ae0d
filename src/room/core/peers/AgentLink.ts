import type { Message } from '../Message';

/** The link to an agent's companion, which stands in for the frames that the agent cannot speak. */
export interface AgentLink {
  /** Whether the queue has to wait for it. */
  readonly isBlocking: boolean;
  /** Whether the agent has acked since our channel opened. */
  readonly hasAnswered: boolean;
  /** Whether it has yet to hear of something that we got. */
  readonly owesAck: boolean;
  /** Whether the agent needs no plain copy of this message. */
  replaces(message: Message): boolean;
  /** Takes each message for the agent, once it has its number. */
  carry(message: Message): void;
  /** Whether any number above `after` and up to `last` did not go over the link. */
  misses(after: number, last: number): boolean;
  tick(): void;
  end(): void;
}
