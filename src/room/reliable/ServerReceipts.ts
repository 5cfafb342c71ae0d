import { sleep } from '../utils';
import type { DataSession } from './DataSession';
import { closeBarrier, countConsentAnswers, isAlive } from './barrier';
import { Timer } from './time';

const SAMPLE_INTERVAL = 1000;
const FIRST_SAMPLE_AFTER = 100;
const DRAIN_POLL_INTERVAL = 10;
const SCRATCH_LABEL = '_flush';

/**
 * Finds out what the server has, which it never says unasked. One instance serves one stretch of
 * open channel: what it learns after `stop()` may be about another session and is dropped.
 */
export class ServerReceipts {
  private readonly stopped = new AbortController();

  private readonly sampler = new Timer(() => this.sample().catch(() => {}));

  private barrier: 'idle' | 'running' | 'again' = 'idle';

  constructor(
    private readonly delivery: DataSession['delivery'],
    private readonly connection: RTCPeerConnection,
  ) {}

  /** Watches the transport's health for as long as something is unaccepted. */
  watch(): void {
    if (!this.sampler.isSet) this.sampler.set(FIRST_SAMPLE_AFTER);
  }

  /** Gets a receipt for all that is written by opening a scratch channel and closing it. */
  async prove(): Promise<void> {
    const { delivery, connection } = this;
    const wasIdle = this.barrier === 'idle';
    this.barrier = 'again';
    if (!wasIdle) return;
    try {
      while (this.barrier === 'again' && this.isCurrent && delivery.hasUnaccepted) {
        this.barrier = 'running';
        const { last } = delivery.numbering;
        const { offset } = delivery.sender;
        // The close covers only what has been transmitted.
        while (this.isCurrent && delivery.sender.drainedOffset < offset)
          await sleep(DRAIN_POLL_INTERVAL);
        if (!this.isCurrent) return;
        const scratch = connection.createDataChannel(SCRATCH_LABEL);
        if ((await closeBarrier(scratch, connection, this.stopped.signal)) && this.isCurrent) {
          delivery.accept(last);
        }
      }
    } finally {
      this.barrier = 'idle';
    }
  }

  stop(): void {
    this.stopped.abort();
    this.sampler.clear();
  }

  private get isCurrent(): boolean {
    return !this.stopped.signal.aborted && this.delivery.isCaughtUp;
  }

  private async sample(): Promise<void> {
    const { delivery, connection } = this;
    if (delivery.hasUnaccepted) this.sampler.set(SAMPLE_INTERVAL);
    const answers = await countConsentAnswers(connection);
    if (!this.stopped.signal.aborted && isAlive(connection)) delivery.observe(answers);
  }
}
