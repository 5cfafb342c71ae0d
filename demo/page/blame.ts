import type { FaultName } from './Faults';
import type { Message } from './Ledger';

/** A fault takes hold within this time. */
const ONSET_MS = 2000;
/** These lose data by themselves. The others do only if the session does not survive them. */
const DESTRUCTIVE: FaultName[] = ['rejoin', 'restart', 'channel'];

export interface Fault {
  name: FaultName;
  at: number;
}

const isHarmed = ({ outcome }: Message) => ['lost', 'reported', 'unnamed'].includes(outcome);

/** For each of the sender's messages that was not prompt, the time from which none was, and until when. */
function interruptionsOf(messages: Message[]) {
  const interruptions = new Map<Message, { from: number; to: number }>();
  let current: { from: number; to: number } | undefined;
  for (const message of messages.filter(({ from }) => from === 'sender')) {
    if (message.outcome === 'delivered') {
      if (current) current.to = message.sentAt;
      current = undefined;
    } else {
      interruptions.set(message, (current ??= { from: message.sentAt, to: Infinity }));
    }
  }
  return interruptions;
}

/**
 * The messages of each fault. One that came to harm goes to the fault behind its interruption,
 * whatever was pressed later. Any other goes to the last fault before it was sent.
 */
export function blame(messages: Message[], faults: Fault[]): Message[][] {
  const interruptions = interruptionsOf(messages);
  function culpritOf(message: Message) {
    const earlier = faults.filter(({ at }) => at <= message.sentAt);
    if (message.from !== 'sender') return earlier.findLast(({ name }) => name === 'newcomer');
    if (!isHarmed(message)) return earlier.at(-1);
    const { from, to } = interruptions.get(message)!;
    const until = Math.min(to, message.settledAt ?? Infinity);
    const suspects = faults.filter(
      ({ name, at }) => name !== 'newcomer' && at > from - ONSET_MS && at < until,
    );
    return suspects.find(({ name }) => DESTRUCTIVE.includes(name)) ?? suspects[0] ?? earlier.at(-1);
  }
  const charged = new Map(faults.map((fault) => [fault, [] as Message[]]));
  for (const message of messages) charged.get(culpritOf(message)!)?.push(message);
  return [...charged.values()];
}
