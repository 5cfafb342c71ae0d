import { expect } from 'chai';
import sinon from 'sinon';
import { DataPacketBuffer } from '../../room/DataPacketBuffer';
import { PACKET_OVERHEAD } from '../../room/delivery/limits';

describe('DataPacketBuffer', () => {
  it('finds packets by number while old ones leave', () => {
    const buffer = new DataPacketBuffer<{ body: Uint8Array; n: number }>();
    for (let n = 1; n <= 1000; n++) {
      buffer.push({ body: new Uint8Array(1), n }, 1);
      if (n > 10) buffer.shift();
    }
    expect([990, 991, 1000, 1001].map((n) => buffer.get(n)?.n)).to.eql([
      undefined,
      991,
      1000,
      undefined,
    ]);
    expect(buffer.bytes).to.equal(10 * (1 + PACKET_OVERHEAD));
  });

  it('makes the packets of a source once each, and only when they are needed', () => {
    const source = { packet: sinon.spy((n: number) => ({ body: new Uint8Array(n) })) };
    const buffer = new DataPacketBuffer();
    [1, 2, 3].forEach((size) => buffer.push(source, size));
    expect(buffer.get(2)).to.equal(buffer.get(2));
    buffer.shift();
    expect(source.packet.args).to.eql([[2], [1]]);
    expect(buffer.bytes).to.equal(2 + 3 + 2 * PACKET_OVERHEAD);
  });

  it('counts even empty packets against its bound', () => {
    const empty = new Uint8Array();
    const buffer = new DataPacketBuffer(3 * PACKET_OVERHEAD);
    while (buffer.hasRoomFor(0)) buffer.push({ body: empty }, 0);
    expect(buffer.length).to.equal(3);
  });
});
