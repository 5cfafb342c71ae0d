// Two sends with one `messageId` are the same message only if their digests match. A digest covers
// all that the receiving app is given.
import { digestOf } from '../core/wire/messageId';

const encoder = /* @__PURE__ */ new TextEncoder();

export function digestOfMessage(labels: unknown[], body: Uint8Array | string = ''): number {
  const bytes = typeof body === 'string' ? encoder.encode(body) : body;
  return digestOf(bytes, digestOf(encoder.encode(JSON.stringify(labels))));
}

export async function digestOfFiles(files: readonly File[], digest: number): Promise<number> {
  for (const file of files) {
    digest = digestOfMessage([digest, file.name, file.type]);
    const reader = file.stream().getReader();
    for (let read; !(read = await reader.read()).done;) digest = digestOf(read.value, digest);
  }
  return digest;
}
