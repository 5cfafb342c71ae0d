// How long a call survives without a network. The agents' companions use the same figures.

/** The server holds a silent participant for about this long. */
export const DROPPED_AFTER = 20_000;
/** How long a page keeps trying while its connections hang, if the room does not wait longer. */
const LONGEST_RETRY = 200_000;
/** Time for a page to notice the outage, and to make its last attempt. */
const MARGIN = 20_000;

/** For how long a silent page may still come back, given its room's `departure_timeout` in ms. */
export const returnWindow = (departureTimeout: number): number =>
  Math.max(LONGEST_RETRY, DROPPED_AFTER + departureTimeout) + MARGIN;
