import { expect } from 'chai';
import { type Peer, type PeerOptions, until } from '../../bed';
import { E2EE, EAGER, TWO_CONNECTIONS, UMD } from './Meeting';
import { arrival, expectWholeStream, reportsAt } from './expectations';
import {
  DROPPING,
  loseSession,
  loseUplinkThenRejoin,
  rejoin,
  restartServer,
  streamAcross,
} from './faults';
import { scenario } from './scenario';
import { fileResult, readFile, startFile } from './traffic';

/** Between them, these have each setting both ways. */
export const USUAL_MODES = {
  'in plaintext': EAGER,
  'with E2EE and two peer connections, from the UMD bundle': {
    ...EAGER,
    ...E2EE,
    ...TWO_CONNECTIONS,
    ...UMD,
  },
};
export const OTHER_MODES = {
  'with E2EE': { ...EAGER, ...E2EE },
  'with two peer connections': { ...EAGER, ...TWO_CONNECTIONS },
};

type Fault = (sender: Peer, receiver: Peer) => Promise<unknown>;

export function losesNothing(when: string, options: PeerOptions, fault: Fault, load?: 'long') {
  scenario(`nothing is lost when ${when}`, { load }, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: options, bob: options });
    await streamAcross(alice, [bob], () => fault(alice, bob));
    await expectWholeStream(alice, bob);
  });
}

/** The short faults that forks repair in every mode. */
export function repairsShortFaults(options: PeerOptions) {
  losesNothing('the sender rejoins', options, (alice) => rejoin(alice));
  losesNothing('the receiver rejoins', options, (_, bob) => rejoin(bob));
  losesNothing('both rejoin', options, (alice, bob) =>
    Promise.all([loseSession(alice), rejoin(bob)]),
  );

  scenario(
    'nothing is lost when the server is killed and restarted',
    { server: {} },
    async ({ meet, server }) => {
      const { alice, bob } = await meet({ alice: options, bob: options });
      await streamAcross(alice, [bob], () => restartServer(server, alice, bob));
      await expectWholeStream(alice, bob);
    },
  );

  scenario(
    'nothing is lost when the server drops for a slow receiver',
    { server: DROPPING },
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: options, bob: options });
      bob.link.down.pause();

      await alice.send(50, { size: 10_000 });
      await alice.until(({ wire }) => wire.reliable.bufferedAmount === 0);
      bob.link.down.resume();

      await arrival(bob, alice, 49);
      await expectWholeStream(alice, bob);
      expect((await alice.run(({ room }) => room.getDataStats())).repaired).to.be.above(0);
    },
  );

  scenario('a greeting from ParticipantConnected reaches a slow joiner', async ({ join, open }) => {
    const alice = await join('alice', options);
    const bob = await open('bob', options);
    await alice.run(({ room, send }) => {
      room.once('participantConnected', ({ identity }) => {
        for (let i = 0; i < 30; i++) send({ size: 10_000, destinationIdentities: [identity] });
      });
    });

    bob.link.up.blocked = true;
    await Promise.all([
      bob.connect(),
      until('the greeting has left', () =>
        alice.run(
          ({ sent, wire }) => sent[29]?.state === 'resolved' && wire.reliable.bufferedAmount === 0,
        ),
      ).then(() => bob.link.restore()),
    ]);

    await arrival(bob, alice, 29);
    await expectWholeStream(alice, bob);
  });

  scenario('a 6 MB file arrives whole across a rejoin', { load: 'heavy' }, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: options, bob: options });
    await readFile(bob);
    alice.link.shape({ delay: 20 });

    const digest = await startFile(alice, 6_000_000);
    await bob.until(({ notes }) => notes.bytesRead > 0);
    await loseUplinkThenRejoin(alice, async () => {
      expect(await bob.run(({ notes }) => notes.file), 'the file is under way').to.equal(undefined);
      alice.link.shape({ delay: 0 });
    });

    expect(await fileResult(bob)).to.deep.equal({ digest });
    expect(await fileResult(alice)).to.deep.equal({ error: undefined });
    await alice.disconnect();
    expect(await reportsAt(alice)).to.deep.equal([]);
  });
}
