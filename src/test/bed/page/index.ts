// Bundled, and loaded before the SDK as the global `bed`.
import { Wire } from './Wire';

export { Probe } from './Probe';
export { rerouteCandidates } from './rerouteCandidates';
export const wire = new Wire();
