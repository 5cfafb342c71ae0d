import type { DataPacket } from '@livekit/protocol';
import type { StructuredLogger } from '../../../logger';
import { Purpose } from '../../core/Message';
import { UplinkState } from '../../core/events';
import RpcClientManager from '../../rpc/client/RpcClientManager';
import { type PerformRpcParams, RpcError } from '../../rpc/utils';
import type { Call, CallObserver } from '../../session/Call';
import { Timer } from '../../session/Timer';
import { onAbort } from '../../session/onAbort';
import { DataDeliveryError, DataDeliveryErrorReason } from '../DataDeliveryError';
import { checkOptions, toIdentities } from '../arguments';
import { clock } from '../platform/clock';
import { sendInCall } from '../publish';
import type { RoomData } from '../room/RoomData';
import type { OutgoingStreams } from '../streams/OutgoingStreams';

// Upstream's figures.
const ACK_TIMEOUT = 7000;
const DEFAULT_RESPONSE_TIMEOUT = 15_000;
const ACK_TICK = 250;
/** The longest delay that `setTimeout` supports. */
const MAX_TIMEOUT = 2 ** 31;

type Timeout = 'CONNECTION_TIMEOUT' | 'RESPONSE_TIMEOUT';

function toRpcError(error: DataDeliveryError): RpcError {
  return error.reason === DataDeliveryErrorReason.Disconnected
    ? RpcError.builtIn('CONNECTION_CLOSED', undefined, { cause: error })
    : new RpcError(RpcError.ErrorCode.SEND_FAILED, error.message, undefined, { cause: error });
}

/** Upstream's RPC client, with timers that know of reconnects and requests that can be withdrawn. */
export class RpcCaller extends RpcClientManager {
  /** The arguments of the call being started, which upstream does not pass down. */
  private starting!: PerformRpcParams;

  constructor(
    private readonly data: RoomData,
    log: StructuredLogger,
    private readonly streams: OutgoingStreams,
    clientProtocol: (identity: string) => number,
    serverVersion: () => string | undefined,
  ) {
    super(log, streams, clientProtocol, serverVersion);
    // In place of `ParticipantDisconnected`, which also fires for a rejoin that a call survives.
    data.onDeparted = (identity) => this.handleParticipantDisconnected(identity);
  }

  override async performRpc(params: PerformRpcParams): Promise<[string, Promise<string>]> {
    checkOptions({ signal: params.signal });
    const [destinationIdentity] = toIdentities([params.destinationIdentity]);
    this.starting = params;
    return super.performRpc({ ...params, destinationIdentity });
  }

  protected override async publishRpcRequest(
    ...request: [string, string, string, string, number, number]
  ): Promise<void> {
    const [callee, id] = request;
    const { signal, responseTimeout = DEFAULT_RESPONSE_TIMEOUT } = this.starting;
    const { session } = this.data.engine;
    const ack = this['pendingAcks'].get(id)!;
    const { completionFuture } = this['pendingResponses'].get(id)!;
    let writes = 0;
    let isPublished = false;

    const fail = (error: RpcError): void => {
      if (!this['pendingResponses'].has(id)) return;
      this['pendingAcks'].delete(id);
      this.handleIncomingRpcResponseFailure(id, error);
      call.cancel(error);
    };
    const timeOut = (kind: Timeout): void =>
      fail(this.timeout(kind, callee, this['pendingAcks'].has(id)));
    const deadline = new Timer(clock, () => {
      const isHeard = writes && !(isFork() && this['pendingAcks'].has(id));
      timeOut(isHeard ? 'RESPONSE_TIMEOUT' : 'CONNECTION_TIMEOUT');
    });
    const setDeadline = (): void => {
      call.deadline = clock.now() + (Math.min(Math.max(0, responseTimeout), MAX_TIMEOUT) || 0);
      deadline.set(responseTimeout);
    };

    // A fork may start the request until the deadline that it carries, so we must not give up sooner.
    let epoch = 0;
    const isFork = (): boolean => {
      const current = session.roster.find(callee)?.epoch;
      return !!current && current === (epoch ||= current);
    };
    let ackTimeLeft = ACK_TIMEOUT;
    let tickedAt = 0;
    const ackTimer = new Timer(clock, () => {
      // Measure the elapsed time instead of counting ticks, because a hidden tab's timers fire
      // late.
      if (session.context.uplink === UplinkState.Open) ackTimeLeft -= clock.now() - tickedAt;
      tickedAt = clock.now();
      if (isFork() || ackTimeLeft > 0) ackTimer.set(ACK_TICK);
      else timeOut('CONNECTION_TIMEOUT');
    });
    // Stops upstream's timer, which runs even while the request cannot leave.
    ack.resolve();
    ack.resolve = () => ackTimer.clear();

    const observer: CallObserver = {
      written: () => {
        tickedAt = writes ? tickedAt : clock.now();
        if (++writes === 1) ackTimer.set(ACK_TICK);
        // As upstream, a long upload is not counted against the callee while it makes progress.
        else if (deadline.isSet && !isPublished) setDeadline();
      },
      // An unconfirmed request may have arrived, so leave the outcome to the ack or the timeout.
      failed: (error: DataDeliveryError) =>
        error.reason === DataDeliveryErrorReason.Unconfirmed || fail(toRpcError(error)),
    };
    const sentAt = Date.now();
    const call = session.call({ observer, sentAt, purpose: Purpose.Rpc, destinations: [callee] });
    setDeadline();
    const unwatch = onAbort(signal, () => {
      if (isFork()) call.recall(id);
      const error = new DataDeliveryError(DataDeliveryErrorReason.Aborted, signal!.reason);
      fail(toRpcError(Object.assign(error, { safeToResend: !writes, sentAt })));
    });
    const stop = (): void => {
      deadline.clear();
      ackTimer.clear();
      unwatch();
    };
    completionFuture.promise.then(stop, (error) => {
      stop();
      call.cancel(error);
    });

    try {
      await call.run(() => this.publishThrough(call, request));
      // Upstream's response timer starts now, even if the request is still queued. Stop extending
      // our deadline, so that it does not pass upstream's.
      isPublished = true;
    } catch (error) {
      stop();
      throw error instanceof DataDeliveryError ? toRpcError(error) : error;
    }
  }

  /** Names the cause where we know why the callee never answered. */
  private timeout(kind: Timeout, callee: string, isUnacked: boolean): RpcError {
    const { room, engine } = this.data;
    const error = RpcError.builtIn(kind);
    if (!isUnacked) return error;
    if (room.localParticipant.permissions?.hidden) {
      error.message += ': the caller is hidden, so the callee cannot address an answer to it';
    } else if (!engine.session.roster.find(callee)?.present) {
      error.message += `: "${callee}" is not in the room`;
    }
    return error;
  }

  /**
   * Runs upstream's publish with its packets belonging to `call`. The swap below is safe because
   * upstream hands the request to its stream manager or to a listener before its first await.
   */
  private async publishThrough(
    call: Call,
    request: [string, string, string, string, number, number],
  ): Promise<void> {
    let sent: Promise<void> | undefined;
    const { engine } = this.data.room.localParticipant;
    const send = ({ packet }: { packet: DataPacket }): unknown =>
      (sent = sendInCall(engine, call, packet));
    this['outgoingDataStreamManager'] = this.streams.through(call);
    this.on('sendDataPacket', send);
    const published = super.publishRpcRequest(...request);
    this.off('sendDataPacket', send);
    await Promise.all([published, sent]);
  }
}
