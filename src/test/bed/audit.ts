import type { Peer } from './Peer';

/** What became of the numbered messages from one peer to another. Lists hold message numbers. */
export interface Audit {
  /** How many messages were meant for the receiver, and how many of those arrived. */
  sent: number;
  delivered: number;
  /** Missing, and the sender was told. */
  reported: number[];
  /** Missing, although the promise resolved and no failure was reported. */
  silentlyLost: number[];
  /** Reported as failed, yet delivered. */
  falseAlarms: number[];
  unsettled: number[];
  duplicated: number[];
  reordered: number[];
  /** Delivered with no `participant`. */
  unnamed: number[];
  /** Delivered, but meant for others. */
  misdelivered: number[];
}

export async function audit(sender: Peer, receiver: Peer): Promise<Audit> {
  const sent = (await sender.sent()).filter(
    ({ to }) => to.length === 0 || to.includes(receiver.identity),
  );
  const failures = await sender.events('dataDeliveryFailed');
  const received = (await receiver.received()).filter(
    ({ identity }) => identity === sender.identity,
  );

  const numbers = (records: { n?: number }[]) => records.map(({ n }) => n ?? -1);
  const arrivals = numbers(received);
  const firstArrival = new Map(arrivals.map((n, index) => [n, index] as const).reverse());
  const meant = new Set(numbers(sent));
  const told = new Set([
    ...numbers(sent.filter(({ state }) => state === 'rejected')),
    ...failures.map(({ error }) => error?.n),
  ]);
  const missing = sent.filter(({ n }) => !firstArrival.has(n));

  return {
    sent: sent.length,
    delivered: sent.length - missing.length,
    reported: numbers(missing).filter((n) => told.has(n)),
    silentlyLost: numbers(missing.filter(({ n, state }) => state === 'resolved' && !told.has(n))),
    falseAlarms: [...meant].filter((n) => told.has(n) && firstArrival.has(n)),
    unsettled: numbers(sent.filter(({ state }) => state === 'pending')),
    duplicated: arrivals.filter((n, index) => firstArrival.get(n) !== index),
    reordered: arrivals.filter((n, index) => n < arrivals[index - 1]),
    unnamed: numbers(received.filter(({ participant }) => !participant)),
    misdelivered: arrivals.filter((n) => !meant.has(n)),
  };
}
