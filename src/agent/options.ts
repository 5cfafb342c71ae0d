import { inspect } from 'node:util';
import type { Change } from './Presence';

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

/** A linked page has gone silent, or can hear the agent again. The two alternate. */
export interface PresenceChange extends Change {
  readonly identity: string;
}

export interface AudioOutput {
  readonly canPause: boolean;
  pause(): void;
  resume(): void;
}

/** As much of an `AgentSession` as the companion needs. */
export interface Session {
  readonly output: { readonly audio?: AudioOutput | null };
}

export interface ReliableOptions {
  /** Its audio output is paused while all users are away. */
  session?: Session;
  onPresence?: (change: PresenceChange) => unknown;
  /** Without it, failures are logged as warnings. */
  onDeliveryFailed?: (failure: DeliveryFailure) => unknown;
}

export function checkOptions(options: ReliableOptions): void {
  const refuse = (name: string, wanted: string, value: unknown): never => {
    throw new TypeError(
      `reliable(): ${name} must be ${wanted}, got ${inspect(value, { depth: 0 })}`,
    );
  };
  // A session in the place of the options would otherwise do nothing.
  if (typeof options !== 'object' || !options || 'output' in options)
    refuse('options', 'an object such as { session }', options);
  const { session } = options;
  if (session != null && !('audio' in Object(session.output)))
    refuse('session', 'an AgentSession', session);
  for (const name of ['onPresence', 'onDeliveryFailed'] as const) {
    if (options[name] != null && typeof options[name] !== 'function')
      refuse(name, 'a function', options[name]);
  }
}
