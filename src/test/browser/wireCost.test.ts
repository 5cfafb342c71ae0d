import { expect } from 'chai';
import { E2EE } from './support/Meeting';
import { sendLast } from './support/expectations';
import { rejoin } from './support/faults';
import { addedBytes, isControl, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

describe('The cost on the wire', () => {
  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(
      `a broadcast carries at most 32 more bytes and brings an Ack a second, ${mode}`,
      async ({ meet }) => {
        const { alice, bob, carol } = await meet({ alice: options, bob: options, carol: options });
        await recordWire(alice, bob, carol);

        const start = Date.now();
        await alice.run(({ startSending }) => startSending(100));
        await alice.until(({ sent }) => sent.length >= 300);
        await alice.run(({ stopSending }) => stopSending());
        const last = await sendLast(alice, bob, carol);

        const messages = (await packetsAt(alice, 'written')).filter((packet) => !isControl(packet));
        expect(messages).to.have.length(last + 1);
        for (const message of messages) expect(addedBytes(message)).to.be.within(1, 32);
        for (const peer of [alice, bob, carol]) {
          const control = (await packetsAt(peer, 'written')).filter(isControl);
          expect(control.length, `control packets from ${peer.identity}`).to.be.below(
            10 + (Date.now() - start) / 1000,
          );
        }
      },
    );
  }

  scenario('with repair off, nothing is added', async ({ join, open }) => {
    const bob = await join('bob');
    const alice = await open('alice', { options: { dataDelivery: { repair: false } } });
    await recordWire(alice);

    await alice.connect();
    await sendLast(alice, bob);
    await rejoin(alice);
    await sendLast(alice, bob);
    await alice.disconnect();

    const written = await packetsAt(alice, 'written');
    expect(written.map((packet) => [packet.value.case, addedBytes(packet)])).to.deep.equal([
      ['user', 0],
      ['user', 0],
    ]);
  });
});
