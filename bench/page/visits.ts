import type { Probe } from '../../src/test/bed/page/Probe';

const GREETING = new Uint8Array(64);

/** Joins with each token in turn, says one thing and leaves. */
export async function visit({ sdk, wire }: Probe, url: string, tokens: string[]) {
  for (const token of tokens) {
    const room = new sdk.Room();
    await room.connect(url, token, { rtcConfig: { iceServers: [] } });
    // The server announces a change of name at once, but may skip a visit as short as this.
    await room.localParticipant.setName('visitor');
    await room.localParticipant.publishData(GREETING, { reliable: true });
    await room.disconnect();
  }
  // A page may hold only 500 peer connections, closed ones included.
  wire.connections.length = wire.channels.length = wire.sockets.length = 0;
}

/** Sends each newcomer a message of its own, and counts them. */
export function greetVisitors({ room, notes }: Probe) {
  notes.visitors = 0;
  room.on('participantConnected', ({ identity }) => {
    notes.visitors++;
    const options = { reliable: true, destinationIdentities: [identity] };
    void room.localParticipant.publishData(GREETING, options);
  });
}
