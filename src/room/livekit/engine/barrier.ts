import { onAbort } from '../../session/onAbort';

/**
 * Closes `channel` and tells whether the server answered the close. SCTP orders that answer after
 * all data transmitted before, so it is a receipt. `close` also fires when the session dies, which
 * shows as an error or in the state of `connection`.
 */
export function closeBarrier(
  channel: RTCDataChannel,
  connection: RTCPeerConnection,
  signal: AbortSignal,
): Promise<boolean> {
  let unwatch: (() => void) | undefined;
  return new Promise<boolean>((resolve) => {
    channel.onerror = () => resolve(false);
    channel.onclose = () => resolve(isAlive(connection));
    // A channel that never opened closes without asking the server.
    if (channel.readyState === 'connecting') channel.onopen = () => channel.close();
    else channel.close();
    unwatch = onAbort(signal, () => resolve(false));
  }).finally(() => unwatch?.());
}

export function isAlive({ connectionState, sctp }: RTCPeerConnection): boolean {
  return connectionState === 'connected' && (sctp?.state ?? 'connected') === 'connected';
}
