// Upstream runs these too: they are what a call must not do worse.
import { DisconnectReason } from '@livekit/protocol';
import { expect } from 'chai';
import { sleep } from '../bed';
import { AGENT } from './support/agents';
import { recover } from './support/faults';
import { scenario } from './support/scenario';

const LONG = { load: 'long' } as const;

for (const build of ['fork', 'stock'] as const) {
  describe(`The end of a call, on ${build}`, () => {
    scenario('arrives as a hang-up from a dead zone', LONG, async ({ meet, server, room }) => {
      const { alice, bob } = await meet({ alice: { build }, bob: {} });
      await bob.run(
        ({ room, notes }) => void room.on('participantDisconnected', (_, why) => (notes.why = why)),
      );
      alice.link.enterDeadZone();
      await sleep(5000);
      await alice.disconnect();
      const dials = alice.link.signal.dials.length;
      alice.link.restore();
      expect(await bob.until(({ notes }) => notes.why)).to.equal(DisconnectReason.CLIENT_INITIATED);
      expect(alice.link.signal.dials.length).to.equal(dials);
      expect(await server.api.listParticipants(room)).to.have.length(1);
    });

    scenario('takes the agent of a room that was closed', LONG, async ({ meet, server, room }) => {
      const { alice } = await meet({ alice: { build }, agent: AGENT });
      await recover(alice, async () => {
        alice.link.cut();
        await server.api.deleteRoom(room);
        alice.link.restore();
      });
      expect(await alice.run(({ room }) => room.remoteParticipants.size)).to.equal(0);
    });
  });
}
