import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { Bed, Peer, type PeerOptions, Site, acquainted } from '../bed';
import { E2EE, EAGER } from '../browser/support/Meeting';
import { expectWholeStream, sendLast } from '../browser/support/expectations';
import {
  loseUplinkThenRejoin,
  rejoin,
  restartServer,
  streamAcross,
} from '../browser/support/faults';
import { METHODS, expectAccepted, expectInbox, openMail, post } from '../browser/support/mail';
import { losePackets } from '../browser/support/packets';
import { releasedDist } from './released/build';

describe('Beside the released build', () => {
  let bed: Bed;
  /** Serves the released files in place of ours. */
  let site: Site;

  before(async function () {
    this.timeout(900_000);
    const dist = releasedDist();
    site = await Site.open();
    for (const file of ['livekit-client.esm.mjs', 'livekit-client.e2ee.worker.js']) {
      site.script(`fork/${file}`, () => readFileSync(join(dist, file)));
    }
    bed = await Bed.start();
  });

  afterEach(async () => {
    const peers = bed.peers.splice(0);
    await Promise.all(peers.map((peer) => peer.close()));
    expect(peers.flatMap(({ pageErrors }) => pageErrors)).to.deep.equal([]);
  });

  after(() => {
    site?.close();
    return bed?.stop();
  });

  async function meet(options: PeerOptions = {}) {
    const [room, settings] = [bed.newRoom(), { ...EAGER, ...options }];
    const current = await bed.join(room, 'current', settings);
    const { tabs, server } = bed;
    const released = await Peer.open({ tabs, server, site }, room, 'released', settings);
    bed.peers.push(released);
    expect(await released.run(({ sdk }) => 'forkVersion' in sdk)).to.equal(false);
    await released.connect();
    await acquainted(current, released);
    return { current, released };
  }

  it('a status confirms it, for every send method and after a repair', async () => {
    const { current, released } = await meet();
    await openMail(current, released);

    for (const method of METHODS) await post(current, method, { method, padding: 50_000 });
    for (const name of METHODS) await expectAccepted(current, name, ['released']);
    await losePackets(released);
    await post(current, 'dropped', { padding: 1000 });
    await expectAccepted(current, 'dropped', ['released']);
    await loseUplinkThenRejoin(current, () => post(current, 'in doubt'));
    await expectAccepted(current, 'in doubt', ['released']);

    await expectInbox(released, [...METHODS, 'dropped', 'in doubt']);
    expect(await released.run(({ notes }) => notes.lost)).to.equal(1);
  });

  it('an encrypted message arrives but ends unconfirmed, since it cannot say that it decrypted', async () => {
    const { current, released } = await meet(E2EE);
    await openMail(current, released);

    await post(current, 'sealed');

    await expectAccepted(current, 'sealed', [], ['released']);
    await expectInbox(released, ['sealed']);
  });

  it('a messageId does no harm, and it sees the repeat', async () => {
    const { current, released } = await meet();
    await openMail(current, released);

    for (const method of METHODS) await post(current, method, { method, messageId: 'the same' });

    await expectInbox(released, [...METHODS]);
  });

  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    it(`its flushData is confirmed, ${mode}`, async () => {
      const { current, released } = await meet(options);

      await sendLast(released, current);

      expect(await released.run(({ room }) => room.localParticipant.flushData())).to.deep.equal({
        confirmed: ['current'],
        unconfirmed: [],
      });
    });

    for (const [from, to] of [
      ['current', 'released'],
      ['released', 'current'],
    ] as const) {
      it(`${from} repairs ${to} across rejoins and a server restart, ${mode}`, async () => {
        const { [from]: sender, [to]: receiver } = await meet(options);

        await streamAcross(sender, [receiver], async () => {
          await loseUplinkThenRejoin(sender);
          await rejoin(receiver);
          await restartServer(bed.server, sender, receiver);
        });

        expect((await sender.run(({ room }) => room.getDataStats())).repaired).to.be.above(0);
        await expectWholeStream(sender, receiver);
      });
    }
  }
});
