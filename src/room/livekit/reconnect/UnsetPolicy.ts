import DefaultReconnectPolicy from '../../DefaultReconnectPolicy';

/**
 * Upstream's back-off, under a class that shows that the app set no `reconnectPolicy`. Only then
 * does the fork choose the delays and when to give up.
 */
export class UnsetPolicy extends DefaultReconnectPolicy {}
