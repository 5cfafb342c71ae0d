// Every send passes `engine.sendDataPacket`, where apps' tests and wrappers expect to see it.
import type { DataPacket, UserPacket } from '@livekit/protocol';
import type RTCEngine from '../RTCEngine';
import type { DataFlushResult } from '../core/confirm/Flushes';
import { DataChannelKind } from '../data-channel/types';
import type { Call } from '../session/Call';
import type { DataPublishOptions } from '../types';
import type { DataDeliveryError } from './DataDeliveryError';
import { checkOptions, toBytes, toIdentities } from './arguments';
import { callOf } from './engine/EngineData';
import type { DataFlushOptions, MessageOptions } from './options';

export function startCall(
  engine: RTCEngine,
  { signal, messageId, onDelivery }: MessageOptions,
  destinations: string[],
  streams = 1,
): Call {
  const { session, log } = engine.reliableData();
  return session.call({
    signal: signal ?? undefined,
    messageId,
    destinations,
    streams,
    sentAt: Date.now(),
    onDelivery:
      onDelivery &&
      (async (progress, error) => {
        try {
          await onDelivery(error ? { ...progress, error: error as DataDeliveryError } : progress);
        } catch (thrown) {
          log.error('error in an onDelivery callback', { error: thrown });
        }
      }),
  });
}

export function sendInCall(engine: RTCEngine, call: Call, packet: DataPacket): Promise<void> {
  callOf.set(packet, call);
  const sent = engine.sendDataPacket(packet, DataChannelKind.RELIABLE);
  // A wrapper may have put off or replaced the packet, which must not queue behind its own place.
  call.yieldPlace();
  return sent;
}

/** The last step of `publishData`. `packet` holds the caller's own payload and list. */
export function publishUserPacket(
  engine: RTCEngine,
  packet: DataPacket,
  data: unknown,
  options: DataPublishOptions,
): Promise<void> {
  const user = packet.value.value as UserPacket;
  if (!options.reliable) {
    if (options.onDelivery) throw new TypeError('onDelivery needs reliable: true');
    // Upstream encodes it later, when the caller may have reused them.
    user.payload = new Uint8Array(data instanceof DataView ? toBytes(data) : user.payload);
    if (Array.isArray(user.destinationIdentities))
      user.destinationIdentities = [...user.destinationIdentities];
    return engine.sendDataPacket(packet, DataChannelKind.LOSSY);
  }
  checkOptions(options);
  user.payload = toBytes(data);
  user.destinationIdentities = toIdentities(options.destinationIdentities);
  if (!options.signal && !options.messageId && !options.onDelivery) {
    return engine.sendDataPacket(packet, DataChannelKind.RELIABLE);
  }
  return startCall(engine, options, user.destinationIdentities).run((call) =>
    sendInCall(engine, call, packet),
  );
}

export async function flushData(
  engine: RTCEngine,
  { signal }: DataFlushOptions,
): Promise<DataFlushResult> {
  checkOptions({ signal });
  return engine.reliableData().connected().flush(signal);
}
