import { withDeadline } from '../../session/Timer';
import { toHttpUrl } from '../../utils';
import { clock } from '../platform/clock';

const HTTP_PROBE_TIMEOUT = 5000;

/** Whether anything answers HTTP at the server's address. */
export function httpProbe(url: string, signal: AbortSignal): Promise<boolean> {
  // `no-cors`, because a proxy's error page has no CORS header. A cross-origin isolated page has to
  // use `cors`.
  const mode =
    typeof crossOriginIsolated !== 'undefined' && crossOriginIsolated ? 'cors' : 'no-cors';
  return withDeadline(clock, HTTP_PROBE_TIMEOUT, signal, (deadline) =>
    fetch(toHttpUrl(url), {
      method: 'HEAD',
      mode,
      cache: 'no-store',
      credentials: 'omit',
      signal: deadline,
    }),
  ).then(
    () => true,
    () => false,
  );
}
