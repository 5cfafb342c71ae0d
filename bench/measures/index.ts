import type { Measure } from '../Measure';
import { bundle } from './bundle';
import { file, rpc } from './files';
import { heap, joins } from './heap';
import { latency } from './latency';
import { rejoin, resume } from './stalls';
import { large, queue, small } from './throughput';

/** By the name that selects them, in the order of the table. */
export const measures = new Map<string, Measure>(
  Object.entries({ small, large, file, latency, resume, rejoin, rpc, heap, joins, queue, bundle }),
);
