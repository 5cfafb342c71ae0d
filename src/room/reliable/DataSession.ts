import {
  type DataPacket,
  DisconnectReason,
  type ParticipantInfo,
  ParticipantInfo_State,
} from '@livekit/protocol';
import type { StructuredLogger } from '../../logger';
import type RTCEngine from '../RTCEngine';
import { Delivery } from '../delivery/Delivery';
import {
  type DataStats,
  Departure,
  type Failure,
  type Host,
  type PeerInfo,
  emptyStats,
} from '../delivery/types';
import { UnexpectedConnectionState } from '../errors';
import { Future } from '../utils';
import { DataDeliveryError } from './DataDeliveryError';
import { DataReceiver, type Incoming } from './DataReceiver';
import { DataSender } from './DataSender';
import { Flusher } from './Flusher';
import { type OutgoingMessage, userMessage } from './OutgoingMessage';
import type { RoomDelivery } from './RoomDelivery';
import { SendCall } from './SendCall';
import type { DataDeliveryOptions } from './options';
import { Timer, now } from './time';

type Channel = Pick<Host<never, never>, 'send' | 'bufferedAmount' | 'barrier' | 'rejoin'> & {
  written(): void;
};

const FIRST_INSIST_DELAY = 250;
const MAX_INSIST_DELAY = 8000;

const DEPARTURES: Partial<Record<DisconnectReason, Departure>> = {
  [DisconnectReason.CLIENT_INITIATED]: Departure.Left,
  [DisconnectReason.PARTICIPANT_REMOVED]: Departure.Removed,
};

/** Upstream constructs a room where there is no `crypto`, as on some servers and native shells. */
function random(): number {
  const strong =
    typeof crypto === 'undefined' ? 0 : crypto.getRandomValues?.(new Uint32Array(1))[0];
  return strong || 1 + Math.floor(Math.random() * 0xffffffff);
}

function toPeerInfo({ identity, sid, state, permission }: ParticipantInfo): PeerInfo {
  const active = state === ParticipantInfo_State.ACTIVE;
  return { identity, sid, active, mute: permission?.canPublishData === false };
}

/** Reliable data from one `connect()` or room move to its end: the rules, wired to the SDK. */
export class DataSession {
  readonly stats: DataStats = emptyStats();

  readonly delivery: Delivery<OutgoingMessage, Incoming>;

  readonly sender = new DataSender(this);

  readonly receiver = new DataReceiver(this);

  readonly flusher = new Flusher(this);

  identity = '';

  /** What the server adds to a packet for our identity. */
  identitySize = 0;

  /** Set until the channel has opened for the first time. */
  opening? = new Future<void, Error>();

  isEnded = false;

  private roomSid = '';

  private reports: DataDeliveryError[] = [];

  private readonly alarm = new Timer(() => this.delivery.tick());

  constructor(
    readonly engine: RTCEngine,
    readonly room: RoomDelivery | undefined,
    readonly options: Required<DataDeliveryOptions>,
    readonly log: StructuredLogger,
    channel: Channel,
  ) {
    const { receiver } = this;
    const host: Host<OutgoingMessage, Incoming> = {
      ...channel,
      now,
      random,
      wake: (at) => this.isEnded || this.alarm.set(at - now()),
      released: (message) => {
        message.settle?.();
        message.settle = undefined;
      },
      written: (message) => {
        channel.written();
        message?.call?.written(message);
      },
      messageOf: userMessage,
      failed: (message, failure) => this.failed(message, failure),
      deliver: (_, item) => receiver.deliver(item),
      gap: (identity, count) => receiver.inOrder(identity, () => room?.gap(identity, count)),
      ended: (identity, departed) =>
        receiver.inOrder(identity, () => room?.ended(identity, departed)),
    };
    this.delivery = new Delivery(host, options, this.stats);
  }

  assertConnected(): void {
    if (this.isEnded || this.engine.isNewlyCreated) {
      const when = this.isEnded ? 'since it was disconnected' : 'yet';
      throw new UnexpectedConnectionState(
        `cannot send data: the room is not connected ${when}; await connect() first`,
      );
    }
  }

  getStats(): DataStats {
    const { length, bytes } = this.delivery.history.packets;
    return { ...this.stats, retained: length, retainedBytes: bytes };
  }

  /** Those in the room, and those that a reconnect of theirs or ours may bring back. */
  expectedIdentities(): string[] {
    return this.delivery.roster.expected().map(({ identity }) => identity);
  }

  /** For packets of our own, whose failure is not the app's concern. */
  sendQuietly(packet: DataPacket, failed?: () => void): void {
    new SendCall(this, undefined, { failed })
      .send(packet)
      .catch((error) => this.log.debug('could not send a data packet', { error }));
  }

  /** For the trailer of a broken stream, which may fail for the same reason that the stream did. */
  insist(packet: DataPacket, delay = FIRST_INSIST_DELAY): void {
    if (this.isEnded) return;
    const retry = new Timer(() => this.insist(packet, Math.min(2 * delay, MAX_INSIST_DELAY)));
    this.sendQuietly(packet, () => this.isEnded || retry.set(delay));
  }

  join(self: ParticipantInfo | undefined, others: ParticipantInfo[], roomSid = ''): void {
    if (this.isEnded || !self) return;
    this.identity = self.identity;
    this.identitySize = 2 * (new TextEncoder().encode(self.identity).length + 3);
    const peers = others.filter(({ state }) => state !== ParticipantInfo_State.DISCONNECTED);
    this.delivery.join(self.sid, peers.map(toPeerInfo), !roomSid || roomSid !== this.roomSid);
    this.roomSid = roomSid;
    this.update([self]);
  }

  update(infos: ParticipantInfo[]): void {
    const { delivery, receiver } = this;
    for (const info of this.isEnded ? [] : infos) {
      const identity = info.identity || delivery.roster.owners.get(info.sid);
      const isGone = info.state === ParticipantInfo_State.DISCONNECTED;
      if (!identity) continue;
      if (isGone) receiver.expectNoName(info.sid);
      // Late news of an older session matters only if it ends one that we knew.
      const isRelevant = isGone && delivery.roster.peers.get(identity)?.floors.has(info.sid);
      if (!isRelevant && this.room?.addressee(identity)?.isOlderSession(info)) continue;
      if (identity === this.identity) {
        if (isGone || !info.permission) continue;
        delivery.permit(info.permission.canPublishData, info.permission.hidden);
      } else if (isGone) {
        delivery.depart(identity, info.sid, DEPARTURES[info.disconnectReason] ?? Departure.Lost);
      } else {
        delivery.announce(toPeerInfo(info));
      }
    }
    receiver.releaseSoon();
  }

  opened(): void {
    this.opening?.resolve?.();
    this.opening = undefined;
  }

  /** Deferred, so that a listener never runs inside the delivery rules. */
  report(error: DataDeliveryError): void {
    if (this.reports.push(error) === 1) void Promise.resolve().then(() => this.flushReports());
  }

  /** Settles or reports everything. Returns whether any send was still under way. */
  end(isMove = false): boolean {
    if (this.isEnded) return false;
    const { delivery } = this;
    const wasBusy = this.stats.queued > 0 || this.flusher.hasCalls;
    this.isEnded = true;
    this.alarm.clear();
    delivery.end();
    // When the room lives on, its streams and calls must not wait for the peers that it leaves.
    if (isMove || !this.room?.isCurrent(this.engine))
      delivery.roster.expected().forEach(({ identity }) => delivery.host.ended(identity, true));
    this.opened();
    this.flusher.end();
    this.receiver.end();
    this.flushReports();
    return wasBusy;
  }

  private failed(message: OutgoingMessage | undefined, failure: Failure): void {
    if (!message) return this.report(new DataDeliveryError(failure.reason, failure.cause));
    const error = message.describe(failure);
    if (message.call) message.call.failed(message, failure, error);
    else if (message.released) this.report(error);
    else message.reject(error);
    if (message.id && !message.call?.observer) this.flusher.failed(message.id, error);
  }

  private flushReports(): void {
    const { reports } = this;
    this.reports = [];
    reports.forEach((error) => this.room?.failed(error));
  }
}
