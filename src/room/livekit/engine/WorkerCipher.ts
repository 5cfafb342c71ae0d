import { DataPacket, EncryptedPacket, EncryptedPacketPayload } from '@livekit/protocol';
import type { BaseE2EEManager } from '../../../e2ee/E2eeManager';
import type { Bytes } from '../../core/wire/protobuf';
import { Timer } from '../../session/Timer';
import type { Cipher } from '../../session/ports';
import { type Received, toReceived } from '../codec/incoming';
import { clock } from '../platform/clock';

const CHECK_INTERVAL = 1500;
/**
 * How many checks a request may stay unanswered before the worker is tested. More than one, so that
 * a page that was blocked first reads the answers that are waiting.
 */
const CHECKS_BEFORE_TEST = 2;

/** E2EE for data packets, through the room's manager. */
export class WorkerCipher implements Cipher<Received> {
  /** The `reject` of each encryption request that has no answer yet, oldest first. */
  private readonly requests = new Set<(error: Error) => void>();

  private oldest?: unknown;

  private checks = 0;

  private readonly watchdog = new Timer(clock, () => this.check());

  constructor(private readonly manager: () => BaseE2EEManager | undefined) {}

  exists(): boolean {
    return !!this.manager();
  }

  isEnabled(): boolean {
    return !!this.manager()?.isDataChannelEncryptionEnabled;
  }

  encrypt(plaintext: Uint8Array): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      const encrypted = this.manager()!.encryptData(plaintext as Bytes);
      this.requests.add(reject);
      this.watchdog.ensure(CHECK_INTERVAL);
      encrypted
        .then(({ payload, iv, keyIndex }) => {
          const value = new EncryptedPacket({ encryptedValue: payload, iv, keyIndex });
          return new DataPacket({ value: { case: 'encryptedPacket', value } }).toBinary();
        })
        .then(resolve, reject)
        .then(() => this.requests.delete(reject));
    });
  }

  async decrypt({ packet, identity, size, frame }: Received): Promise<Received> {
    const { encryptedValue, iv, keyIndex, encryptionType } = packet.value.value as EncryptedPacket;
    const manager = this.manager();
    if (!manager) throw new Error('E2EE is not set up');
    const { payload } = await manager.handleEncryptedData(
      encryptedValue as Bytes,
      iv as Bytes,
      identity,
      keyIndex,
    );
    packet.value = EncryptedPacketPayload.fromBinary(payload).value;
    return toReceived(packet, payload, size, frame, encryptionType);
  }

  private check(): void {
    const [oldest] = this.requests;
    if (!oldest) return;
    this.checks = oldest === this.oldest ? this.checks + 1 : 0;
    this.oldest = oldest;
    this.watchdog.set(CHECK_INTERVAL);
    if (this.checks === CHECKS_BEFORE_TEST) void this.failDropped([...this.requests]);
  }

  /**
   * Fails the requests that the worker has dropped. A stock worker never answers a request that it
   * cannot encrypt, and a busy one answers late. Both work in order and answer every request to
   * decrypt, so whatever is still unanswered after a dummy decryption was dropped.
   */
  private async failDropped(requests: Array<(error: Error) => void>): Promise<void> {
    try {
      await this.manager()?.handleEncryptedData(new Uint8Array(), new Uint8Array(), '', -1);
    } catch {
      // The dummy request is expected to fail. Only the fact that it was answered matters.
    }
    for (const reject of requests) {
      if (this.requests.delete(reject))
        reject(new Error('the E2EE worker did not answer; is a key set?'));
    }
  }
}
