import { expect } from 'chai';
import { DataPacketBuffer } from '../../room/DataPacketBuffer';
import { PACKET_OVERHEAD } from '../../room/core/limits';

describe('DataPacketBuffer', () => {
  it('finds packets by number while old ones leave', () => {
    const buffer = new DataPacketBuffer<{ bytes: Uint8Array; n: number }>();
    for (let n = 1; n <= 1000; n++) {
      buffer.push({ bytes: new Uint8Array(1), n });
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

  it('counts even empty packets against its bound', () => {
    const empty = new Uint8Array();
    const buffer = new DataPacketBuffer(3 * PACKET_OVERHEAD);
    while (buffer.hasRoomFor(0)) buffer.push({ bytes: empty });
    expect(buffer.length).to.equal(3);
  });
});
