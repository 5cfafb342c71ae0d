import { DataPacket } from '@livekit/protocol';
import type { Probe } from '../../src/test/bed/page/Probe';

/** The same as upstream's. */
const HIGH_WATER_BYTES = 1 << 20;

/** Returns a function that sends one message of `size` bytes, and may ask its caller to wait. */
export function writer({ room, wire }: Probe, bare: boolean, size: number) {
  const payload = new Uint8Array(size);
  if (!bare) return () => room.localParticipant.publishData(payload, { reliable: true });

  const channel = wire.reliable;
  const packet = new DataPacket({ value: { case: 'user', value: { payload } } }).toBinary().slice();
  return () => {
    channel.send(packet);
    if (channel.bufferedAmount <= HIGH_WATER_BYTES) return undefined;
    return new Promise((drained) =>
      channel.addEventListener('bufferedamountlow', drained, { once: true }),
    );
  };
}

/** Makes `listener` the only one that hears of messages. */
export function listen({ room, wire }: Probe, bare: boolean, listener: (message: unknown) => void) {
  if (bare) wire.reliable.onmessage = listener;
  else room.removeAllListeners('dataReceived').on('dataReceived', listener);
}
