import type { Measure } from '../Measure';
import { bundle } from './bundle';
import { node, python } from './companion';
import { file, rpc } from './files';
import { heap, joins } from './heap';
import { latency } from './latency';
import { recovery } from './recovery';
import { rejoin, resume } from './stalls';
import { e2ee, large, queue, small } from './throughput';
import { waits } from './waits';

/** By the name that selects them, in the order of the table. */
export const measures = new Map<string, Measure>(
  Object.entries({
    small,
    large,
    e2ee,
    file,
    latency,
    resume,
    rejoin,
    recovery,
    rpc,
    node,
    python,
    waits,
    heap,
    joins,
    queue,
    bundle,
  }),
);
