import { type DataPacket, LeaveRequest_Action, SignalResponse } from '@livekit/protocol';
import { type Peer, type PeerOptions, until } from '../../bed';
import { EAGER } from './Meeting';
import { recover, whileRejoining } from './faults';
import { isUser, packetsAt } from './packets';

/** Agents run a stock SDK. */
export const AGENT: PeerOptions = { ...EAGER, build: 'stock', kind: 'agent' };
export const SEAMLESS: PeerOptions = { ...EAGER, options: { seamlessReconnect: true } };

export function say(speaker: Peer, ...lines: string[]) {
  return speaker.run(async ({ room }, lines) => {
    for (const line of lines) {
      await room.localParticipant.sendText(line, { topic: 'lk.transcription' });
    }
  }, lines);
}

/** Lists transcriptions in `notes.heard`. */
export function listen(listener: Peer) {
  return listener.run(({ room, notes }) => {
    notes.heard = [];
    room.registerTextStreamHandler('lk.transcription', async (reader) => {
      notes.heard.push(await reader.readAll());
    });
  });
}

/** Waits for the transcription `last`, and returns all that were heard. */
export function heardUpTo(listener: Peer, last: string): Promise<string[]> {
  return listener.until(({ notes }, line) => notes.heard.includes(line) && notes.heard, last);
}

/** What is sent during `meanwhile` goes to a session of the peer that never reads it. */
export async function missWhile(peer: Peer, meanwhile: () => unknown) {
  await whileRejoining(peer, async () => {
    await peer.until(({ wire }) => wire.reliable.readyState !== 'open');
    await meanwhile();
  });
}

/** A full reconnect that starts while signalling still works, as when the server asks for one. */
export function rejoinOnRequest(peer: Peer) {
  const request = new SignalResponse({
    message: { case: 'leave', value: { action: LeaveRequest_Action.RECONNECT } },
  });
  return recover(peer, () =>
    peer.run(({ wire }, bytes) => wire.injectSignal(bytes), [...request.toBinary()]),
  );
}

export const isPing = ({ value }: DataPacket) => value.case === 'rpcRequest';

/** Waits until a ping that follows all the peer's messages is answered. Needs `recordWire`. */
export function lastPingAnswered(peer: Peer) {
  return until(`a ping follows the messages of ${peer.identity}, and is answered`, async () => {
    const written = await packetsAt(peer, 'written');
    const ping = written.slice(written.findLastIndex(isUser) + 1).findLast(isPing)?.value;
    return (await packetsAt(peer, 'read')).some(
      ({ value }) =>
        ping?.case === 'rpcRequest' &&
        value.case === 'rpcResponse' &&
        value.value.requestId === ping.value.id,
    );
  });
}
