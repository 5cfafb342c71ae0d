import {
  type DataPacket,
  DataPacket_Kind,
  type EncryptedPacket,
  EncryptedPacketPayload,
  Encryption_Type,
} from '@livekit/protocol';
import { CryptorError, CryptorErrorReason } from '../../e2ee/errors';
import { type GateItem, Hold, SenderGate } from '../delivery/SenderGate';
import type { Bytes } from '../delivery/protobuf';
import { EngineEvent } from '../events';
import type { DataSession } from './DataSession';
import { WorkerWatchdog } from './WorkerWatchdog';
import { RPC_REQUEST_TOPIC, RPC_RESPONSE_TOPIC, readPacket } from './packets';
import { Timer, nextTask, now } from './time';

const RPC_TOPICS = [RPC_REQUEST_TOPIC, RPC_RESPONSE_TOPIC];
/** The room announces a participant at several moments, not all of which the engine sees. */
const RECHECK_INTERVAL = 50;
const MAX_REMEMBERED = 1000;
const LOSSY_ERROR_INTERVAL = 1000;

/** A packet on its way to the app, or news that must keep its place among the packets. */
export interface Incoming extends GateItem {
  packet?: DataPacket;
  encryptionType?: Encryption_Type;
  tell?(): void;
}

/** Whether an agent sent it in another's name, so that its SID is not that of its identity. */
function isOnBehalf({ value: content }: DataPacket): boolean {
  const part = content.case === 'streamHeader' ? content.value.contentHeader.value : content.value;
  return !!(part as { generated?: boolean } | undefined)?.generated;
}

function remember(set: Set<string>, value: string): void {
  if (set.add(value).size > MAX_REMEMBERED) set.delete(set.values().next().value!);
}

/** Takes what the channels bring: parses it, has it ordered, decrypts it and hands it to the room. */
export class DataReceiver {
  private readonly gate = new SenderGate<Incoming>({
    now,
    isKnown: (identity, sid) => this.isKnown(identity, sid),
    gaveUp: (sid) => this.expectNoName(sid),
  });

  /** Sessions that the server will not announce any more. */
  private readonly namelessSids = new Set<string>();

  private readonly openRpcStreams = new Set<string>();

  private readonly watchdog = new WorkerWatchdog();

  private readonly recheck = new Timer(() => this.release());

  private isReleaseScheduled = false;

  /** The packet being received, until it turns out to wait for nothing and becomes `ready`. */
  private arriving?: Incoming;

  private ready?: Incoming;

  private lossyErrorAt = -Infinity;

  constructor(private readonly session: DataSession) {}

  receive(bytes: Uint8Array): void {
    const { session } = this;
    let parsed;
    try {
      parsed = readPacket(bytes);
    } catch (error) {
      session.log.warn('ignoring a malformed data packet', { error });
      return;
    }
    const { packet, frame } = parsed;
    if (session.engine.isRepeat(packet)) {
      session.stats.duplicatesDropped += 1;
      return;
    }
    if (packet.value.case === 'user') {
      // Old servers fill in only the inner fields.
      packet.participantIdentity ||= packet.value.value.participantIdentity;
    }
    const { participantIdentity: identity, participantSid: sid } = packet;
    const item: Incoming = { identity, sid, size: bytes.length, hold: Hold.InLine, packet };
    if (packet.kind === DataPacket_Kind.RELIABLE) {
      this.arriving = item;
      const ownSid = !frame && isOnBehalf(packet) ? '' : sid;
      session.delivery.receive(identity, ownSid, frame, item, item.size);
      const { ready } = this;
      this.arriving = this.ready = undefined;
      if (ready) this.dispatch(ready);
    } else if (packet.value.case === 'encryptedPacket') {
      void this.decrypt(item, packet.value.value).then(() => this.dispatch(item));
    } else {
      this.dispatch(item);
    }
  }

  /** Takes the next packet in a sender's order. */
  deliver(item: Incoming): void {
    const content = item.packet!.value;
    if (content.case === 'encryptedPacket') {
      item.hold = Hold.Pending;
      void this.decrypt(item, content.value).then(() => {
        this.gate.classify(item, item.packet ? this.holdOf(item.packet) : Hold.ForSender);
        this.releaseSoon();
      });
    } else {
      item.hold = this.holdOf(item.packet!);
    }
    if (item === this.arriving && this.gate.isOpenFor(item)) this.ready = item;
    else this.add(item);
  }

  /** Runs `tell` once all that came from this sender before has been delivered. */
  inOrder(identity: string, tell: () => void): void {
    this.add({ identity, sid: '', size: 0, hold: Hold.InLine, tell });
  }

  expectNoName(sid: string): void {
    remember(this.namelessSids, sid);
  }

  releaseSoon(): void {
    if (this.isReleaseScheduled || this.gate.isEmpty) return;
    this.isReleaseScheduled = true;
    nextTask(() => {
      this.isReleaseScheduled = false;
      this.release();
    });
  }

  /** Delivers all that is held, without waiting for names or for decryption. */
  end(): void {
    this.recheck.clear();
    for (let item; (item = this.gate.take(true));) {
      if (item.hold === Hold.Pending) this.session.room?.gap(item.identity, 1);
      else this.dispatch(item);
    }
  }

  private add(item: Incoming): void {
    this.gate.add(item);
    this.releaseSoon();
  }

  /** One message per task, as the channel itself delivers them. */
  private release(): void {
    const item = this.gate.take();
    if (item) {
      this.dispatch(item);
      this.releaseSoon();
    } else if (!this.gate.isEmpty && !this.recheck.isSet) {
      this.recheck.set(RECHECK_INTERVAL);
    }
  }

  private dispatch({ packet, encryptionType = Encryption_Type.NONE, tell }: Incoming): void {
    const { engine } = this.session;
    try {
      if (!packet) {
        tell?.();
      } else if (packet.value.case === 'speaker') {
        engine.emit(EngineEvent.ActiveSpeakersUpdate, packet.value.value.speakers);
      } else {
        if (packet.value.case === 'user') {
          const user = packet.value.value;
          user.participantIdentity = packet.participantIdentity;
          if (packet.destinationIdentities.length)
            user.destinationIdentities = packet.destinationIdentities;
          else packet.destinationIdentities = user.destinationIdentities;
        }
        engine.emit(EngineEvent.DataPacketReceived, packet, encryptionType);
      }
    } catch (error) {
      this.session.log.error('error while handling a data packet', { error });
    }
  }

  /** Replaces the item's content with the plain text, or with the news that there is none. */
  private async decrypt(item: Incoming, encrypted: EncryptedPacket): Promise<void> {
    const { session } = this;
    const { encryptedValue, iv, keyIndex, encryptionType } = encrypted;
    const { identity } = item;
    const packet = item.packet!;
    try {
      const manager = session.engine.e2eeManager;
      if (!manager) throw new Error('E2EE is not set up');
      const { payload } = await this.watchdog.guard(() =>
        manager.handleEncryptedData(encryptedValue as Bytes, iv as Bytes, identity, keyIndex),
      );
      packet.value = EncryptedPacketPayload.fromBinary(payload).value;
      item.encryptionType = encryptionType;
    } catch (cause) {
      item.packet = undefined;
      const isReliable = packet.kind === DataPacket_Kind.RELIABLE;
      if (!isReliable && now() < this.lossyErrorAt + LOSSY_ERROR_INTERVAL) return;
      if (!isReliable) this.lossyErrorAt = now();
      const message = `could not decrypt data from "${identity}": ${(cause as Error)?.message}`;
      const error = new CryptorError(message, CryptorErrorReason.InvalidKey, identity);
      item.tell = () => session.room?.undecryptable(Object.assign(error, { cause }), isReliable);
    }
  }

  private holdOf({ value: content }: DataPacket): Hold {
    const { openRpcStreams } = this;
    switch (content.case) {
      case 'user':
      case 'chatMessage':
      case 'sipDtmf':
        return Hold.ForSender;
      case 'rpcRequest':
      case 'rpcAck':
      case 'rpcResponse':
        return Hold.Never;
      case 'streamHeader':
        if (!RPC_TOPICS.includes(content.value.topic)) return Hold.ForSender;
        if (!content.value.inlineContent)
          remember(openRpcStreams, content.value.streamId.slice(0, 64));
        return Hold.Never;
      case 'streamChunk':
        return openRpcStreams.has(content.value.streamId) ? Hold.Never : Hold.InLine;
      case 'streamTrailer':
        return openRpcStreams.delete(content.value.streamId) ? Hold.Never : Hold.InLine;
      default:
        return Hold.InLine;
    }
  }

  private isKnown(identity: string, sid: string): boolean {
    const { options, room, delivery } = this.session;
    return (
      !options.waitForSender ||
      !room ||
      room.hasAnnounced(identity) ||
      this.namelessSids.has(sid) ||
      !delivery.roster.isOwnSid(identity, sid)
    );
  }
}
