import { version } from '../../../fork.json';

export type { DataFlushResult } from '../core/events';
export type { DataPeerStats, DataStats } from '../core/stats';
export { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
export type { DataDeliveryOptions, DataFlushOptions, DataGap, DeliveryStatus } from './options';

/** The version of this package. `version` is that of the upstream SDK that it carries. */
export const forkVersion: string = version;
