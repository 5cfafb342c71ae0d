import type StockRTCEngine from '../../StockRTCEngine';
import type { InboundStats } from '../../reconnect/Liveness';
import { afterNegotiation, afterResume } from '../engine/reconnected';
import { inboundStatsOf, requiredTransports } from '../engine/transportStats';

const nodeOf = ({ latestJoinResponse }: StockRTCEngine): string | undefined =>
  latestJoinResponse?.serverInfo?.nodeId;

/**
 * The transports' part in one resume. An ICE restart drops all packets for about two round trips,
 * and after an outage each such loss doubles SCTP's long wait. So a path that has come back is kept.
 */
export class Resume {
  private readonly node?: string;

  /** Unset on a first attempt, which may be the server's wish to move us. */
  private readonly before?: Promise<InboundStats>;

  private keepsPath = false;

  constructor(private readonly engine: StockRTCEngine) {
    this.node = nodeOf(engine);
    // With two peer connections the server restarts one of them in any case.
    if (engine['reconnectAttempts'] > 0 && engine.pcManager?.mode === 'publisher-only') {
      this.before = inboundStatsOf(requiredTransports(engine));
    }
  }

  /** Call it once the server has answered. A plain offer still brings the tracks that came meanwhile. */
  async negotiate(): Promise<void> {
    const pcManager = this.engine.pcManager!;
    this.keepsPath = await this.isPathBack();
    await (this.keepsPath
      ? pcManager.createAndSendPublisherOffer()
      : pcManager.triggerIceRestart());
  }

  connected(waited: number): Promise<void> {
    return (this.keepsPath ? afterNegotiation : afterResume)(this.engine, waited);
  }

  private async isPathBack(): Promise<boolean> {
    const { engine, node } = this;
    if (!this.before || !node || node !== nodeOf(engine)) return false;
    const { publisher } = engine.pcManager!;
    const [before, now] = await Promise.all([this.before, inboundStatsOf([publisher])]);
    return (
      (now.bytes > before.bytes || now.answers > before.answers) &&
      publisher.getConnectionState() === 'connected' &&
      publisher.getSignallingState() === 'stable'
    );
  }
}
