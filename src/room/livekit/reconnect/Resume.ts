import type StockRTCEngine from '../../StockRTCEngine';
import type { InboundStats } from '../../reconnect/Liveness';
import { afterNegotiation, afterResume } from '../engine/reconnected';
import { inboundStatsOf, requiredTransports } from '../engine/transportStats';

const nodeOf = ({ latestJoinResponse }: StockRTCEngine): string | undefined =>
  latestJoinResponse?.serverInfo?.nodeId;

/**
 * Renegotiates the peer connections in one resume, without an ICE restart if the old path works
 * again. An ICE restart drops all packets for about two round trips, and after an outage each such
 * loss doubles SCTP's retransmission timeout, which is long already.
 */
export class Resume {
  private readonly node?: string;

  /**
   * The statistics when this attempt began. Unset on a first attempt, which always restarts ICE
   * because the server may be migrating us.
   */
  private readonly before?: Promise<InboundStats>;

  private keepsPath = false;

  constructor(private readonly engine: StockRTCEngine) {
    this.node = nodeOf(engine);
    // With two peer connections the server restarts one of them in any case.
    if (engine['reconnectAttempts'] > 0 && engine.pcManager?.mode === 'publisher-only') {
      this.before = inboundStatsOf(requiredTransports(engine));
    }
  }

  /**
   * Call it once the server has answered the resume. Without an ICE restart an offer is still sent,
   * to get the tracks that were published meanwhile.
   */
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
