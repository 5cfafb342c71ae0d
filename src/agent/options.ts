/** The link to one page has ended while something was under way. */
export interface DeliveryFailure {
  readonly identity: string;
  /**
   * - `away`: the page stayed away too long.
   * - `left`: it hung up or was removed.
   * - `replaced`: it reloaded, or another page took its identity.
   * - `overflow`: too much was waiting for it.
   * - `reset`: the page gave the link up, or an outage cut its set-up short.
   * - `disconnected`: the agent's own room was disconnected.
   */
  readonly reason: 'away' | 'left' | 'replaced' | 'overflow' | 'reset' | 'disconnected';
  /** How many of the agent's packets the page may lack. With 0, an open stream was cut. */
  readonly count: number;
}

export interface ReliableOptions {
  /** Without it, each failure is logged as one warning. */
  onDeliveryFailed?: (failure: DeliveryFailure) => void;
}
