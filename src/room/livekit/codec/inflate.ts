import type { Bytes } from '../../core/wire/protobuf';
import type { Inflater } from '../../session/ports';

const FORMAT = 'deflate-raw';

export function canInflate(): boolean {
  try {
    return !!new DecompressionStream(FORMAT);
  } catch {
    return false;
  }
}

export function inflate(onBytes: (bytes: Uint8Array) => void, onEnd: () => void): Inflater {
  const { writable, readable } = new DecompressionStream(FORMAT);
  const writer = writable.getWriter();
  const reader = readable.getReader();
  let isCancelled = false;
  // The reader gets every error that the writer does.
  const ignore = (): void => {};

  async function read(): Promise<void> {
    for (let next; !(next = await reader.read()).done && !isCancelled;) onBytes(next.value);
  }

  void read()
    .catch(ignore)
    .then(() => isCancelled || onEnd());
  return {
    write: (bytes) => void writer.write(bytes as Bytes).catch(ignore),
    close: () => void writer.close().catch(ignore),
    cancel() {
      isCancelled = true;
      reader.cancel().catch(ignore);
    },
  };
}
