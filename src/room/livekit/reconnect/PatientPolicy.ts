import DefaultReconnectPolicy from '../../DefaultReconnectPolicy';
import type { ReconnectContext } from '../../ReconnectPolicy';

/** A token is renewed every 5 minutes and lasts 10, so it is good for at least this long. */
const GIVE_UP_AFTER = 300_000;

/** The policy of an app that has none: upstream's back-off, whose last step repeats until time is up. */
export class PatientPolicy extends DefaultReconnectPolicy {
  override nextRetryDelayInMs({ retryCount, elapsedMs }: ReconnectContext): number | null {
    if (elapsedMs >= GIVE_UP_AFTER) return null;
    const step = Math.min(retryCount, this['_retryDelays'].length - 1);
    const delay = super.nextRetryDelayInMs({ retryCount: step, elapsedMs })!;
    return Math.min(delay, GIVE_UP_AFTER - elapsedMs);
  }
}
