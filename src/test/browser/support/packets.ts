import { DataPacket } from '@livekit/protocol';
import { type Peer, until } from '../../bed';
import { numberIn } from '../../bed/page/records';

export const ENVELOPE_FIELD = 50001;

export async function recordWire(...peers: Peer[]) {
  for (const peer of peers) await peer.run(({ wire }) => wire.record());
}

/** The packets that the peer's reliable channels have taken or given since {@link recordWire}. */
export async function packetsAt(peer: Peer, direction: 'written' | 'read') {
  const packets = await peer.run(({ wire }, which) => wire[which], direction);
  return packets.map((bytes) => DataPacket.fromBinary(bytes));
}

export const isUser = ({ value }: DataPacket) => value.case === 'user';

export const isControl = ({ value }: DataPacket) =>
  value.case === 'streamTrailer' && value.value.streamId === '';

/** The numbers of the plaintext numbered messages among `packets`. */
export function numbersIn(packets: DataPacket[]) {
  return packets.flatMap(({ value }) =>
    value.case === 'user' ? [numberIn(value.value.payload)] : [],
  );
}

/** How many of a packet's bytes lie in fields that the protocol does not define. */
export function addedBytes(packet: DataPacket) {
  return packet.toBinary().length - packet.toBinary({ writeUnknownFields: false }).length;
}

/** Hides from the peer the next `count` incoming packets of at least `size` bytes, after `skip`. */
export function losePackets(peer: Peer, { size = 1000, skip = 0, count = 1 } = {}) {
  return peer.run(
    ({ wire, notes }, given) => {
      let seen = 0;
      notes.lost = 0;
      wire.loseIncoming((packet) => {
        if (packet.length < given.size || ++seen <= given.skip) return false;
        return notes.lost < given.count && ++notes.lost > 0;
      });
    },
    { size, skip, count },
  );
}

/** The news of a join waits in the peer's link, so that data is sure to beat it. */
export async function withholdJoins(peer: Peer) {
  await recordWire(peer);
  peer.link.signal.down.pause();
}

/** Waits until `count` messages have come off the peer's channel, delivered or not. */
export function readOffTheWire(peer: Peer, count: number) {
  return until(`${peer.identity} has read ${count} messages`, async () => {
    return (await packetsAt(peer, 'read')).filter((packet) => !isControl(packet)).length >= count;
  });
}
