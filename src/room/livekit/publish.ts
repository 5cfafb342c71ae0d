// Every send passes `engine.sendDataPacket`, where apps' tests and wrappers expect to see it.
import type { DataPacket } from '@livekit/protocol';
import type RTCEngine from '../RTCEngine';
import type { DataFlushResult } from '../core/events';
import type { Bytes } from '../core/wire/protobuf';
import { DataChannelKind } from '../data-channel/types';
import type { Call } from '../session/Call';
import type { DataPublishOptions } from '../types';
import type { DataDeliveryError } from './DataDeliveryError';
import { checkOptions, toBytes, toIdentities } from './arguments';
import { blankDataPacket, blankUserPacket } from './codec/blank';
import { purposeOf } from './codec/kinds';
import { digestOfMessage } from './digest';
import { callOf } from './engine/EngineData';
import type { DataFlushOptions, MessageOptions } from './options';

export function startCall(
  engine: RTCEngine,
  { signal, messageId, onDelivery, topic }: MessageOptions & { topic?: string },
  destinations: string[],
  streams = 1,
): Call {
  const { session, log } = engine.reliableData();
  return session.call({
    signal: signal ?? undefined,
    messageId,
    purpose: purposeOf(topic),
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
  // An app's wrapper of `sendDataPacket` may have delayed or replaced the packet. Remove the call's
  // placeholder from the queue, or that packet would wait behind it.
  call.yieldPlace();
  return sent;
}

/** Upstream encodes a lossy packet later, when the caller may have reused its payload and list. */
export function copyLossy(data: Bytes, options: DataPublishOptions): [Bytes, DataPublishOptions] {
  const { destinationIdentities: list, onDelivery } = options;
  if (onDelivery) throw new TypeError('onDelivery needs reliable: true');
  const payload = new Uint8Array(data instanceof DataView ? toBytes(data) : data);
  return [
    payload,
    Array.isArray(list) ? { ...options, destinationIdentities: [...list] } : options,
  ];
}

/** @mirrors room/participant/LocalParticipant.ts LocalParticipant.publishData */
export function publishReliable(
  engine: RTCEngine,
  identity: string,
  data: unknown,
  options: DataPublishOptions,
): Promise<void> {
  checkOptions(options);
  const user = blankUserPacket();
  user.participantIdentity = identity;
  user.payload = toBytes(data);
  user.destinationIdentities = toIdentities(options.destinationIdentities);
  if (options.topic != null) user.topic = String(options.topic);
  const packet = blankDataPacket();
  packet.value = { case: 'user', value: user };
  if (!options.signal && !options.messageId && !options.onDelivery) {
    return engine.sendDataPacket(packet, DataChannelKind.RELIABLE);
  }
  const call = startCall(engine, options, user.destinationIdentities);
  return call.run(() => {
    if (options.messageId) call.identify(digestOfMessage(['data', user.topic], user.payload));
    return sendInCall(engine, call, packet);
  });
}

export async function flushData(
  engine: RTCEngine,
  { signal }: DataFlushOptions,
): Promise<DataFlushResult> {
  checkOptions({ signal });
  return engine.reliableData().connected().flush(signal);
}
