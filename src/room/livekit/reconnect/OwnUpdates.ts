import type StockRTCEngine from '../../StockRTCEngine';
import { SignalRequestError, UnexpectedConnectionState } from '../../errors';
import { EngineEvent } from '../../events';

const MAX_WAITING = 1000;

interface Update {
  /** Sends it, and resolves once the server's echo shows it. */
  send(): Promise<void>;
  resolve(): void;
  reject(error: unknown): void;
  isSettled: boolean;
}

/** Carries `setName`, `setMetadata` and `setAttributes` across a reconnect. */
export class OwnUpdates {
  /**
   * In call order. A settled update is kept while an earlier one is pending, because resending only
   * the earlier one would undo it.
   */
  private readonly updates: Update[] = [];

  /**
   * Counts lost connections. An update that times out across one is sent again instead of rejected.
   */
  private losses = 0;

  /** True from a lost connection until every waiting update has been sent again. */
  private isHolding = false;

  constructor(private readonly engine: StockRTCEngine) {
    const hold = (): void => {
      this.losses += 1;
      this.isHolding = true;
    };
    const repeat = (): void => void this.repeat();
    engine
      .on(EngineEvent.Resuming, hold)
      .on(EngineEvent.Restarting, hold)
      .on(EngineEvent.Resumed, repeat)
      .on(EngineEvent.Restarted, repeat)
      .on(EngineEvent.Closing, () => {
        hold();
        this.isHolding = false;
        const error = new UnexpectedConnectionState('disconnected before the update was applied');
        this.updates.splice(0).forEach(({ reject }) => reject(error));
      });
  }

  apply(send: Update['send']): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.isHolding && this.updates.length >= MAX_WAITING) {
        throw new UnexpectedConnectionState(`${MAX_WAITING} updates already wait for a reconnect`);
      }
      const update = { send, resolve, reject, isSettled: false };
      this.updates.push(update);
      if (!this.isHolding) void this.send(update);
    });
  }

  private async send(update: Update): Promise<void> {
    const { losses, updates, engine } = this;
    try {
      await update.send();
      update.resolve();
    } catch (error) {
      const isTimeout = error instanceof SignalRequestError && error.reason === 'TimeoutError';
      if (isTimeout && (losses !== this.losses || engine.pendingReconnect)) return;
      update.reject(error);
    }
    update.isSettled = true;
    while (updates[0]?.isSettled) updates.shift();
  }

  /**
   * Resends the updates one at a time, since each also carries the name and metadata that it does
   * not change.
   */
  private async repeat(): Promise<void> {
    const { losses, updates } = this;
    const sent = new Set<Update>();
    for (let next; (next = updates.find((update) => !sent.has(update)));) {
      sent.add(next);
      await this.send(next);
      if (losses !== this.losses) return;
    }
    this.isHolding = false;
  }
}
