// Traffic other than numbered messages. Each outcome lands in the page's notes.
import type { Peer } from '../../bed';

/** Registers `echo`, which lists the payload of each run in `notes.runs`. */
export function serveEcho(peer: Peer) {
  return peer.run(({ room, notes }) => {
    notes.runs = [];
    room.registerRpcMethod('echo', async ({ payload }) => {
      notes.runs.push(payload);
      return payload;
    });
  });
}

export const runsAt = (peer: Peer): Promise<string[]> => peer.run(({ notes }) => notes.runs);

/** Starts a call to `echo`; {@link callResult} awaits its end. */
export function startCall(caller: Peer, callee: Peer, payload: string, responseTimeout = 60_000) {
  return caller.run(
    ({ room, notes, describeFailure }, call) => {
      notes.call = undefined;
      room.localParticipant.performRpc(call).then(
        (response) => (notes.call = { response }),
        (error) => (notes.call = { error: describeFailure(error) }),
      );
    },
    { destinationIdentity: callee.identity, method: 'echo', payload, responseTimeout },
  );
}

export function callResult(caller: Peer, timeout?: number) {
  return caller.until(({ notes }) => notes.call, undefined, timeout);
}

/** Reads the text streams of the topic `text` into `notes.texts`, in the order they were opened. */
export function readTexts(peer: Peer) {
  return peer.run(({ room, notes }) => {
    notes.texts = [];
    room.registerTextStreamHandler('text', async (reader, { identity }) => {
      const entry = { known: room.remoteParticipants.has(identity), text: '', done: false };
      notes.texts.push(entry);
      entry.text = await reader.readAll().catch((error) => `failed: ${error}`);
      entry.done = true;
    });
  });
}

/** Waits for `count` complete text streams, and returns all that there are. */
export async function textsAt(peer: Peer, count: number): Promise<string[]> {
  await peer.until(
    ({ notes }, n) => notes.texts.filter(({ done }: any) => done).length >= n,
    count,
  );
  return peer.run(({ notes }) => notes.texts.map(({ text }: any) => text));
}

/** Reads a byte stream of the topic `file`; {@link fileResult} awaits its digest or its error. */
export function readFile(peer: Peer) {
  return peer.run(({ room, notes, describeFailure }) => {
    room.registerByteStreamHandler('file', async (reader) => {
      notes.bytesRead = 0;
      try {
        const chunks = [];
        for await (const chunk of reader) {
          chunks.push(chunk.slice());
          notes.bytesRead += chunk.length;
        }
        const digest = await crypto.subtle.digest('SHA-256', await new Blob(chunks).arrayBuffer());
        notes.file = { digest: new Uint8Array(digest).join() };
      } catch (error) {
        notes.file = { error: describeFailure(error) };
      }
    });
  });
}

/** Starts to send a file of noise, which `notes.transfer` can abort, and returns its digest. */
export function startFile(peer: Peer, size: number) {
  return peer.run(async ({ room, notes, noise, failureOf }, length) => {
    const bytes = noise(length);
    const digest = await crypto.subtle.digest('SHA-256', bytes);
    notes.transfer = new AbortController();
    const options = { topic: 'file', signal: notes.transfer.signal };
    failureOf(room.localParticipant.sendFile(new File([bytes], 'noise'), options)).then(
      (error) => (notes.file = { error }),
    );
    return new Uint8Array(digest).join();
  }, size);
}

/** How the transfer ended, at its sender or its receiver. */
export const fileResult = (peer: Peer) => peer.until(({ notes }) => notes.file, undefined, 60_000);

/** Lists chat lines in `notes.chat` and DTMF digits in `notes.digits`. */
export function readChatAndDtmf(peer: Peer) {
  return peer.run(({ room, notes }) => {
    notes.chat = [];
    notes.digits = [];
    room.on('chatMessage', ({ message }, from) => notes.chat.push(`${from?.identity}: ${message}`));
    room.on('sipDTMFReceived', ({ digit }) => notes.digits.push(digit));
  });
}
