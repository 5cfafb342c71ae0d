const watchers = /* @__PURE__ */ new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `callback` when `signal` aborts, or now if it has, and returns a way to stop watching.
 * Watchers share one listener, because browsers scan the whole list to add or remove one.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal || signal.aborted) {
    if (signal) callback();
    return () => {};
  }
  const callbacks = watchers.get(signal) ?? new Set();
  if (!watchers.has(signal)) {
    watchers.set(signal, callbacks);
    signal.addEventListener('abort', () => callbacks.forEach((each) => each()));
  }
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}
