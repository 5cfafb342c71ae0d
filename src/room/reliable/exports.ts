export type { DataFlushResult } from '../delivery/Flushes';
export type { DataStats } from '../delivery/types';
export { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
export type { DataDeliveryOptions, DataFlushOptions, DataGap } from './options';
