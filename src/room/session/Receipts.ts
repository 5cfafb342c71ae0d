import type { Delivery } from '../core/Delivery';
import { SAMPLE_INTERVAL } from '../core/limits';
import { Timer, sleep } from './Timer';
import type { Clock, Transport } from './ports';

const FIRST_SAMPLE_AFTER = 100;
const TRANSMISSION_POLL = 10;

export type ReceiptRules = Pick<
  Delivery<never>,
  'hasUnaccepted' | 'isCaughtUp' | 'position' | 'hasTransmitted' | 'accept' | 'observe'
>;

/**
 * Finds out what the server has, which it never says unasked. One instance serves one stretch of
 * open channel: what it learns after `stop()` may be about another SID and is dropped.
 */
export class Receipts {
  private readonly stopped = new AbortController();

  private readonly sampler: Timer;

  private barrier: 'idle' | 'running' | 'again' = 'idle';

  constructor(
    private readonly clock: Clock,
    private readonly transport: Pick<Transport, 'barrier' | 'sample'>,
    private readonly rules: ReceiptRules,
  ) {
    // The first sample is taken in any case: it brings the round trip that timers start from.
    this.sampler = new Timer(clock, () => void this.sample()).set(0);
  }

  /** Watches the transport's health for as long as something is unaccepted. */
  watch(): void {
    this.sampler.ensure(FIRST_SAMPLE_AFTER);
  }

  /** Gets a receipt for all that is written. */
  async prove(): Promise<void> {
    const { rules } = this;
    const wasIdle = this.barrier === 'idle';
    this.barrier = 'again';
    if (!wasIdle) return;
    while (this.barrier === 'again' && this.isCurrent && rules.hasUnaccepted) {
      this.barrier = 'running';
      const { position } = rules;
      // A barrier covers only what has been transmitted.
      while (this.isCurrent && rules.hasUnaccepted && !rules.hasTransmitted(position)) {
        await sleep(this.clock, TRANSMISSION_POLL);
      }
      if (!this.isCurrent || !rules.hasUnaccepted) break;
      if ((await this.transport.barrier(this.stopped.signal)) && this.isCurrent)
        rules.accept(position);
    }
    this.barrier = 'idle';
  }

  stop(): void {
    this.stopped.abort();
    this.sampler.clear();
  }

  private get isCurrent(): boolean {
    return !this.stopped.signal.aborted && this.rules.isCaughtUp;
  }

  private async sample(): Promise<void> {
    if (this.rules.hasUnaccepted) this.sampler.set(SAMPLE_INTERVAL);
    const sample = await this.transport.sample();
    if (sample && !this.stopped.signal.aborted) this.rules.observe(sample);
  }
}
