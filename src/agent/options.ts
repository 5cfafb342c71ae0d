/** A page lacks something that the agent sent. */
export interface DeliveryFailure {
  readonly identity: string;
  /**
   * - `dropped`: the page has no handler or listener for a message that was directed to it.
   *
   * With any other reason, the link to the page has ended while something was under way:
   *
   * - `away`: the page stayed away too long.
   * - `left`: it hung up or was removed.
   * - `replaced`: it reloaded, or another page took its identity.
   * - `overflow`: too much was waiting for it.
   * - `reset`: the page gave the link up, or an outage cut its set-up short.
   * - `disconnected`: the agent's own room was disconnected.
   */
  readonly reason: 'dropped' | 'away' | 'left' | 'replaced' | 'overflow' | 'reset' | 'disconnected';
  /** How many of the agent's packets the page may lack. With 0, an open stream was cut. */
  readonly count: number;
  /** With `dropped`: the message's topic. */
  readonly topic?: string;
}

export interface ReliableOptions {
  /** Without it, failures are logged as warnings. */
  onDeliveryFailed?: (failure: DeliveryFailure) => void;
}
