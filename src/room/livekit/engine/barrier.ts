import { sleep } from '../../session/Timer';
import { onAbort } from '../../session/onAbort';
import { clock } from '../platform/clock';

/**
 * How long to wait for the sibling channel's close, which React Native reports in a separate event.
 */
const SIBLING_WAIT = 30;

/**
 * Closes `channel` and resolves with whether the server answered the close. SCTP orders that answer
 * after all data transmitted before, so it is a receipt.
 *
 * `close` also fires when the connection dies. That shows as an error event or in the state of
 * `connection`. On a platform without `connection.sctp`, it shows in `sibling` closing too.
 */
export async function closeBarrier(
  channel: RTCDataChannel,
  connection: RTCPeerConnection,
  sibling: RTCDataChannel | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  let unwatch: (() => void) | undefined;
  const isClosed = await new Promise<boolean>((resolve) => {
    channel.onerror = () => resolve(false);
    channel.onclose = () => resolve(isAlive(connection));
    // A channel that never opened closes without asking the server.
    if (channel.readyState === 'connecting') channel.onopen = () => channel.close();
    else channel.close();
    unwatch = onAbort(signal, () => resolve(false));
  }).finally(() => unwatch?.());
  if (!isClosed || connection.sctp) return isClosed;
  await sleep(clock, SIBLING_WAIT);
  return sibling?.readyState === 'open' && isAlive(connection);
}

export function isAlive({ connectionState, sctp }: RTCPeerConnection): boolean {
  return connectionState === 'connected' && (sctp?.state ?? 'connected') === 'connected';
}
