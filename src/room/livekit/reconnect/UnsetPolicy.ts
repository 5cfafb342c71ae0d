import DefaultReconnectPolicy from '../../DefaultReconnectPolicy';

/** Upstream's back-off, as the policy of an app that has set none. Only then do we pick the waits and the end. */
export class UnsetPolicy extends DefaultReconnectPolicy {}
