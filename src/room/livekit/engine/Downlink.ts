import { type DataPacket, DataPacket_Kind } from '@livekit/protocol';
import type { StructuredLogger } from '../../../logger';
import type StockRTCEngine from '../../StockRTCEngine';
import { EngineEvent } from '../../events';
import type { Session } from '../../session/Session';
import type { Cipher } from '../../session/ports';
import { type Received, readPacket } from '../codec/incoming';
import { clock } from '../platform/clock';
import { runApp } from '../runApp';

const LOSSY_ERROR_INTERVAL = 1000;

export interface DownlinkPort {
  session(): Session<Received>;
  undecryptableLossy(identity: string, cause: unknown): void;
}

/**
 * Decodes incoming data channel messages. Reliable packets go through the session, and lossy ones
 * straight to the room.
 * @mirrors room/RTCEngine.ts applyUserDataCompat
 */
export class Downlink {
  /** Set while a Blob is being read, so that later messages wait their turn. */
  private reading?: Promise<void>;

  private lossyErrorAt = -Infinity;

  constructor(
    private readonly engine: StockRTCEngine,
    private readonly log: StructuredLogger,
    private readonly cipher: Cipher<Received>,
    private readonly port: DownlinkPort,
  ) {}

  async handle(data: ArrayBuffer | Blob): Promise<void> {
    if (data instanceof ArrayBuffer && !this.reading) return this.receive(data);
    const reading = (this.reading = Promise.resolve(this.reading)
      .then(async () => this.receive(data instanceof ArrayBuffer ? data : await data.arrayBuffer()))
      .catch((error) => this.log.error('unsupported data type', { data, error })));
    await reading;
    if (this.reading === reading) this.reading = undefined;
  }

  /** Hands a packet to the room. */
  emit({ packet, encryptionType }: Received): void {
    const { value } = packet;
    if (value.case === 'user') {
      const user = value.value;
      user.participantIdentity = packet.participantIdentity;
      if (packet.destinationIdentities.length)
        user.destinationIdentities = packet.destinationIdentities;
      else packet.destinationIdentities = user.destinationIdentities;
    }
    runApp(() =>
      value.case === 'speaker'
        ? this.engine.emit(EngineEvent.ActiveSpeakersUpdate, value.value.speakers)
        : this.engine.emit(EngineEvent.DataPacketReceived, packet, encryptionType),
    );
  }

  private receive(data: ArrayBuffer): void {
    const session = this.port.session();
    if (session.isEnded) return;
    let received: Received;
    try {
      received = readPacket(new Uint8Array(data));
    } catch (error) {
      this.log.warn('ignoring a malformed data packet', { error });
      return;
    }
    if (this.isRepeat(received.packet)) session.context.counters.duplicatesDropped += 1;
    else if (received.packet.kind === DataPacket_Kind.RELIABLE) session.receive(received);
    else if (received.isEncrypted) this.decryptLossy(received);
    else this.emit(received);
  }

  /**
   * Upstream's duplicate filter on the wire sequence. Its table is used since a resume sends it to
   * the server.
   */
  private isRepeat({ sequence, participantSid }: DataPacket): boolean {
    if (!sequence || !participantSid) return false;
    const sequences = this.engine['reliableReceivedState'];
    if (sequence <= (sequences.get(participantSid) ?? 0)) return true;
    sequences.set(participantSid, sequence);
    return false;
  }

  private decryptLossy(received: Received): void {
    this.cipher.decrypt(received).then(
      (plain) => this.emit(plain),
      (cause) => {
        if (clock.now() < this.lossyErrorAt + LOSSY_ERROR_INTERVAL) return;
        this.lossyErrorAt = clock.now();
        this.port.undecryptableLossy(received.identity, cause);
      },
    );
  }
}
