// ../otherClients.test.ts runs these, a client at a time, inside a network namespace.
import { join } from 'node:path';
import { DataPacket } from '@livekit/protocol';
import { expect } from 'chai';
import { Bed, type Build, type Peer, distOf, until } from '../../bed';
import { ForeignClient } from './ForeignClient';
import { findFirefox, goParticipant, onRtcNode } from './programs';
import { startStun } from './stun';

const firefox = (build: Build) => (bed: Bed) => [
  process.execPath,
  join(__dirname, 'node/firefox.mjs'),
  findFirefox(),
  bed.site.url,
  join(distOf(build), 'livekit-client.umd.js'),
];

const CLIENTS = [
  { name: 'Go SDK', launch: () => [goParticipant] },
  { name: 'rtc-node', launch: () => onRtcNode('rtc-node.mjs') },
  { name: 'Firefox on upstream', launch: firefox('stock') },
  { name: 'Firefox on our build', launch: firefox('fork'), repairs: true },
];

const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);

for (const { name, launch, repairs } of CLIENTS) {
  describe(name, () => {
    let bed: Bed;
    let us: Peer;
    let them: ForeignClient;

    const theyGot = () =>
      them.reports.filter(({ event }) => event === 'data').map(({ text }) => Number(text));
    const weGot = () => us.run(({ notes }) => notes.got.splice(0));
    const controlPackets = async () =>
      (await us.run(({ wire }) => wire.written.map((packet) => [...packet])))
        .map((bytes) => DataPacket.fromBinary(Uint8Array.from(bytes)).value)
        .filter((packet) => packet.case === 'streamTrailer' && packet.value.streamId === '');

    /** Sends 50 messages each way. When they are in, so is everything sent before them. */
    async function exchange() {
      const texts = upTo(50).map(String);
      texts.forEach((text) => them.command('publish', text));
      const last = await us.run(async ({ notes }) => {
        for (let i = 0; i < 50; i++) await notes.publish(i % 2 ? ['them'] : []);
        return notes.count - 1;
      });
      await them.reported('data', String(last));
      await us.until(({ notes }) => notes.got.length >= 50);

      expect(theyGot().slice(-50)).to.eql(upTo(last + 1).slice(-50));
      expect(await weGot()).to.eql(texts.map((text) => ({ text, from: 'them' })));
    }

    /** Sends 100 messages a second for as long as `fault` lasts, and returns those that are lost. */
    async function lostDuring(fault: () => Promise<unknown>) {
      const first = await us.run(({ notes }) => {
        notes.ticker = setInterval(() => notes.publish([]), 10);
        return notes.count;
      });
      await them.reported('data', String(first + 10));
      await fault();
      await us.run(({ notes }) => clearInterval(notes.ticker));
      await exchange();

      const got = theyGot();
      expect(got, 'once and in order').to.eql([...new Set(got)].sort((a, b) => a - b));
      return upTo(await us.run(({ notes }) => notes.count)).filter(
        (n) => n >= first && !got.includes(n),
      );
    }

    before(async () => {
      bed = await Bed.start({ rtc: { stun_servers: [await startStun()] } });
      const room = bed.newRoom();
      us = await bed.open(room, 'us');
      await us.run(({ room, notes, wire }) => {
        const decode = (bytes) => new TextDecoder().decode(bytes);
        Object.assign(notes, { count: 0, got: [], failed: [] });
        notes.publish = (destinationIdentities) =>
          room.localParticipant.publishData(new TextEncoder().encode(`${notes.count++}`), {
            reliable: true,
            destinationIdentities,
          });
        room.on('dataReceived', (bytes, sender) =>
          notes.got.push({ text: decode(bytes), from: sender?.identity }),
        );
        room.on('dataDeliveryFailed', ({ payload }) => notes.failed.push(Number(decode(payload))));
        room.registerTextStreamHandler('note', async (reader, { identity }) => {
          notes.note = { text: await reader.readAll(), from: identity };
        });
        wire.record();
      });
      await us.connect();
      them = new ForeignClient([
        ...launch(bed),
        bed.server.url,
        await bed.server.token(room, 'them'),
      ]);
      await them.reported('connected');
    });

    after(async () => {
      await them?.leave();
      await bed?.stop();
    });

    it('is named on the message that it publishes the moment it connects', async () => {
      await us.until(({ notes }) => notes.got.length);
      expect(await weGot()).to.eql([{ text: 'hello', from: 'them' }]);
    });

    it('exchanges broadcasts, directed messages, text streams and RPC', async () => {
      await exchange();

      const text = 'word,'.repeat(8000);
      them.command('stream', text);
      expect(await us.until(({ notes }) => notes.note)).to.eql({ text, from: 'them' });
      await us.run(
        ({ room }, text) => room.localParticipant.sendText(text, { topic: 'note' }),
        text,
      );
      expect(await them.reported('stream')).to.include({ text, from: 'us' });

      const call = { destinationIdentity: 'them', method: 'echo', payload: 'ping' };
      expect(
        await us.run(({ room }, call) => room.localParticipant.performRpc(call), call),
      ).to.equal('ping');
    });

    it(`${repairs ? 'confirms' : 'is listed as unconfirmed by'} a flush`, async () => {
      await exchange();
      expect(await us.run(({ room }) => room.localParticipant.flushData())).to.eql(
        repairs
          ? { confirmed: ['them'], unconfirmed: [] }
          : { confirmed: [], unconfirmed: ['them'] },
      );
    });

    it('sees no duplicate when we rejoin, and misses nothing that we are not told of', async () => {
      const lost = await lostDuring(() =>
        us.run(({ room, next }) =>
          Promise.all([next('reconnected'), room.simulateScenario('full-reconnect')]),
        ),
      );
      expect(await us.run(({ notes }) => notes.failed)).to.include.members(lost);
      if (repairs) expect(lost).to.eql([]);
    });

    it('passes over our control packets without a word', async () => {
      await exchange();
      expect(await controlPackets()).to.not.be.empty;
      expect(them.log).to.eql([]);
    });

    it('does complain of a packet that it objects to', async () => {
      const stray = new DataPacket({ value: { case: 'rpcAck', value: { requestId: 'stray' } } });
      await us.run(
        ({ wire }, bytes) => wire.reliable.send(Uint8Array.from(bytes)),
        [...stray.toBinary()],
      );
      await until('it logs the stray ack', () => them.log.some((line) => /RPC/i.test(line)));
    });

    it(`sees no duplicate when it rejoins${repairs ? ', and misses nothing' : ''}`, async () => {
      const lost = await lostDuring(() => {
        them.command('rejoin');
        return them.reported('reconnected');
      });
      if (repairs) expect(lost).to.eql([]);
      expect(us.pageErrors).to.eql([]);
    });
  });
}
