interface Watchers {
  readonly callbacks: Set<() => void>;
  readonly listener: () => void;
}

const bySignal = /* @__PURE__ */ new WeakMap<AbortSignal, Watchers>();

/**
 * Calls `callback` when `signal` aborts, or now if it has, and returns a way to stop watching.
 * Watchers share one listener, because browsers scan the whole list to add or remove one.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal || signal.aborted) {
    if (signal) callback();
    return () => {};
  }
  if (!bySignal.has(signal)) {
    const callbacks = new Set<() => void>();
    bySignal.set(signal, { callbacks, listener: () => callbacks.forEach((each) => each()) });
  }
  const { callbacks, listener } = bySignal.get(signal)!;
  if (!callbacks.size) signal.addEventListener('abort', listener);
  callbacks.add(callback);
  return () => {
    // A signal from `AbortSignal.any()` is never collected while it has a listener.
    if (callbacks.delete(callback) && !callbacks.size)
      signal.removeEventListener('abort', listener);
  };
}
