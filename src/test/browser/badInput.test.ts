import { WireType, proto3 } from '@bufbuild/protobuf';
import { DataPacket } from '@livekit/protocol';
import { expect } from 'chai';
import fc from 'fast-check';
import type { Peer } from '../bed';
import { E2EE, STOCK } from './support/Meeting';
import { arrival, expectExactlyOnce, numbersAt, sendLast } from './support/expectations';
import { ENVELOPE_FIELD, losePackets, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';
import { fileResult, readFile, startFile } from './support/traffic';

const junk = (count: number) =>
  fc.sample(fc.uint8Array({ minLength: 1, maxLength: 40 }), { seed: 1, numRuns: count });

function controlPacketWith(envelope: Uint8Array) {
  const packet = new DataPacket({ value: { case: 'streamTrailer', value: {} } });
  const field = proto3.bin.makeWriteOptions().writerFactory().bytes(envelope).finish();
  proto3.bin.onUnknownField(packet, ENVELOPE_FIELD, WireType.LengthDelimited, field);
  return packet.toBinary();
}

function inject(peer: Peer, packets: Uint8Array[]) {
  return peer.run(({ wire }, all) => all.forEach((packet) => wire.injectPacket(packet)), packets);
}

describe('Bad input', () => {
  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(
      `malformed packets are no unhandled rejection and stall nothing, ${mode}`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: options, bob: options });
        const from = { participantIdentity: 'alice' };
        const senseless = [
          new DataPacket(from),
          new DataPacket({ ...from, value: { case: 'encryptedPacket', value: {} } }),
          new DataPacket({ ...from, value: { case: 'streamHeader', value: {} } }),
          new DataPacket({
            ...from,
            value: { case: 'streamChunk', value: { streamId: 'unknown' } },
          }),
          new DataPacket({ ...from, value: { case: 'rpcRequest', value: {} } }),
        ];

        await inject(bob, [...junk(100), ...senseless.map((packet) => packet.toBinary())]);
        await sendLast(alice, bob);

        expect(bob.pageErrors).to.deep.equal([]);
        await expectExactlyOnce(alice, bob);
      },
    );
  }

  scenario(
    'control packets full of junk disturb no other sender and cause no flood',
    async ({ meet }) => {
      const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: STOCK });
      await recordWire(bob);
      await alice.send(5);

      await carol.run(
        ({ wire }, packets) =>
          packets.forEach((packet) => wire.reliable.send(packet as Uint8Array<ArrayBuffer>)),
        [...junk(500), new Uint8Array(50_000).fill(255)].map(controlPacketWith),
      );
      await sendLast(carol, bob, alice);
      await sendLast(alice, bob);

      await expectExactlyOnce(alice, bob);
      expect((await packetsAt(bob, 'read')).length).to.be.above(500);
      expect((await packetsAt(bob, 'written')).length).to.be.below(20);
    },
  );

  for (const [which, skip] of Object.entries({ first: 0, middle: 2 })) {
    scenario(
      `a stock sender's stream of unknown size errors when its ${which} chunk is lost`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: STOCK, bob: {} });
        await readFile(bob);
        await losePackets(bob, { skip });

        await alice.run(async ({ room, noise }) => {
          const writer = await room.localParticipant.streamBytes({ topic: 'file' });
          for (let i = 0; i < 5; i++) await writer.write(noise(2000));
          await writer.close();
        });

        expect(await fileResult(bob)).to.have.keys('error');
      },
    );
  }

  scenario("a stock sender's file errors when a chunk is lost", async ({ meet }) => {
    const { alice, bob } = await meet({ alice: STOCK, bob: {} });
    await readFile(bob);
    await losePackets(bob, { skip: 2 });

    await startFile(alice, 100_000);

    expect(await fileResult(bob)).to.have.keys('error');
  });

  for (const build of ['fork', 'stock'] as const) {
    scenario(`a stream errors when its ${build} sender leaves for good`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: { build }, bob: {} });
      await readFile(bob);
      await alice.run(async ({ room, noise, send }) => {
        const writer = await room.localParticipant.streamBytes({ topic: 'file' });
        await writer.write(noise(2000));
        await send();
      });
      await arrival(bob, alice, 0);

      await alice.disconnect();

      expect(await fileResult(bob)).to.have.keys('error');
      expect(await numbersAt(bob)).to.deep.equal([0]);
    });
  }
});
