// Named messages, sent by any of the four methods that take `onDelivery` and `messageId`.
import { expect } from 'chai';
import type { Peer } from '../../bed';

export const METHODS = ['publishData', 'sendText', 'sendBytes', 'sendFile'] as const;

export interface Letter {
  method?: (typeof METHODS)[number];
  /** What arrives in place of its name. Letters with the same text and padding are the same. */
  text?: string;
  /** Bytes of noise after that. */
  padding?: number;
  messageId?: unknown;
  destinationIdentities?: string[];
}

/**
 * Gives each page `notes.post(name, letter)`, which lists the message's statuses in
 * `notes.statuses[name]`, and lists the names that arrive in `notes.inbox`.
 */
export async function openMail(...peers: Peer[]) {
  for (const peer of peers) {
    await peer.run(({ room, notes, failureOf, describeFailure }) => {
      Object.assign(notes, { statuses: {}, aborts: {}, inbox: [], opened: 0, ended: 0 });

      notes.post = (name: string, letter: Letter) => {
        const { method = 'publishData', text: line = name, padding = 0, ...rest } = letter;
        let seed = 1;
        const filler = Array.from({ length: padding }, () =>
          String.fromCharCode(48 + ((seed = (seed * 48271) % 0x7fffffff) % 64)),
        );
        const text = `${line}\n${filler.join('')}`;
        const bytes = new TextEncoder().encode(text);
        const file = new File([bytes], 'letter');
        const body = { publishData: bytes, sendText: text, sendBytes: bytes, sendFile: file }[
          method
        ];
        notes.statuses[name] = [];
        notes.aborts[name] = new AbortController();
        const options = {
          reliable: true,
          topic: 'mail',
          signal: notes.aborts[name].signal,
          onDelivery: ({ error, ...status }: any) =>
            notes.statuses[name].push({ ...status, error: error && describeFailure(error) }),
          ...rest,
        };
        return failureOf(room.localParticipant[method](body as never, options as never));
      };

      const keep = (text: string) => notes.inbox.push(text.split('\n')[0]);
      const read = (whole: Promise<string>) => {
        notes.opened++;
        whole.then(keep, () => keep('broken')).then(() => notes.ended++);
      };
      room.on('dataReceived', (payload, _from, _kind, topic) => {
        if (topic === 'mail') keep(new TextDecoder().decode(payload));
      });
      room.registerTextStreamHandler('mail', (reader) => read(reader.readAll()));
      room.registerByteStreamHandler('mail', (reader) =>
        read(reader.readAll().then((chunks) => new Blob(chunks as BlobPart[]).text())),
      );
    });
  }
}

/** Starts to send a message, without waiting for its promise. */
export const post = (peer: Peer, name: string, letter: Letter = {}) =>
  peer.run(({ notes }, given) => void notes.post(given.name, given.letter), { name, letter });

export const abort = (peer: Peer, name: string) =>
  peer.run(({ notes }, which) => notes.aborts[which].abort(), name);

export const statusesOf = (peer: Peer, name: string) =>
  peer.run(({ notes }, which) => notes.statuses[which], name);

/** Waits until the message's latest status has this state, or names this peer as confirmed. */
export function statusReaches(peer: Peer, name: string, goal: { state?: string; by?: string }) {
  return peer.until(
    ({ notes }, { name, state, by }) => {
      const latest = notes.statuses[name].at(-1);
      return (state ? latest?.state === state : latest?.confirmed.includes(by)) && latest;
    },
    { name, ...goal },
  );
}

const STATES = ['queued', 'written', 'accepted', 'failed'];

function expectOrderly(statuses: any[], name: string) {
  const story = `${name}: ${JSON.stringify(statuses)}`;
  expect(statuses[0].state, story).to.equal('queued');
  expect(
    statuses.findIndex(({ done }) => done),
    story,
  ).to.equal(statuses.length - 1);
  expect(statuses.at(-1).pending, story).to.deep.equal([]);
  statuses.forEach((status, index) => {
    const names = [...status.confirmed, ...status.unconfirmed, ...status.pending];
    expect(new Set(names).size, story).to.equal(names.length);
    expect(Boolean(status.error), story).to.equal(status.state === 'failed');
    const previous = statuses[index - 1];
    if (!previous) return;
    expect(status, story).not.to.deep.equal(previous);
    expect(STATES.indexOf(status.state), story).to.be.at.least(STATES.indexOf(previous.state));
    expect(status.confirmed, story).to.include.members(previous.confirmed);
  });
}

/** Waits for the message's last status, and checks the way there. A failure stands as its reason. */
export async function outcomeOf(peer: Peer, name: string) {
  await peer.until(({ notes }, which) => notes.statuses[which].at(-1)?.done, name, 45_000);
  const statuses = await statusesOf(peer, name);
  expectOrderly(statuses, name);
  const { state, error, confirmed, unconfirmed } = statuses.at(-1);
  return {
    state: error?.reasonName ?? state,
    confirmed: [...confirmed].sort(),
    unconfirmed: [...unconfirmed].sort(),
  };
}

export async function expectAccepted(
  peer: Peer,
  name: string,
  confirmed: string[],
  unconfirmed: string[] = [],
) {
  const outcome = await outcomeOf(peer, name);
  expect(outcome, name).to.deep.equal({ state: 'accepted', confirmed, unconfirmed });
}

/** Expects these names and no others, in any order: streams end when their readers do. */
export async function expectInbox(peer: Peer, names: string[]) {
  await peer.until(
    ({ notes }, wanted) =>
      notes.ended === notes.opened && wanted.every((name) => notes.inbox.includes(name)),
    names,
  );
  expect(await peer.run(({ notes }) => notes.inbox), peer.identity).to.have.members(names);
}
