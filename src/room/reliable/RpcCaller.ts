import type { DataPacket } from '@livekit/protocol';
import type { StructuredLogger } from '../../logger';
import { Link } from '../delivery/types';
import RpcClientManager from '../rpc/client/RpcClientManager';
import { type PerformRpcParams, RpcError } from '../rpc/utils';
import { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
import type { OutgoingStreams } from './OutgoingStreams';
import type { RoomDelivery } from './RoomDelivery';
import { SendCall } from './SendCall';
import { checkSendOptions } from './arguments';
import { onAbort } from './onAbort';
import { Timer } from './time';

// Upstream's figures.
const ACK_TIMEOUT = 7000;
const DEFAULT_RESPONSE_TIMEOUT = 15_000;
const ACK_TICK = 250;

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
    private readonly delivery: RoomDelivery,
    log: StructuredLogger,
    private readonly streams: OutgoingStreams,
    clientProtocol: (identity: string) => number,
    serverVersion: () => string | undefined,
  ) {
    super(log, streams, clientProtocol, serverVersion);
    // In place of `ParticipantDisconnected`, which also fires for a rejoin that a call survives.
    delivery.onDeparted = (identity) => this.handleParticipantDisconnected(identity);
  }

  override async performRpc(params: PerformRpcParams): Promise<[string, Promise<string>]> {
    checkSendOptions({
      destinationIdentities: [params.destinationIdentity],
      signal: params.signal,
    });
    this.delivery.session.assertConnected();
    this.starting = params;
    return super.performRpc(params);
  }

  protected override async publishRpcRequest(
    ...request: [string, string, string, string, number, number]
  ): Promise<void> {
    const [callee, id] = request;
    const { signal, responseTimeout = DEFAULT_RESPONSE_TIMEOUT } = this.starting;
    const { session } = this.delivery;
    const ack = this['pendingAcks'].get(id)!;
    const { completionFuture } = this['pendingResponses'].get(id)!;
    let writes = 0;

    const fail = (error: RpcError): void => {
      if (!this['pendingResponses'].has(id)) return;
      this['pendingAcks'].delete(id);
      this.handleIncomingRpcResponseFailure(id, error);
      call.cancel(error);
    };
    const deadline = new Timer(() =>
      fail(RpcError.builtIn(writes ? 'RESPONSE_TIMEOUT' : 'CONNECTION_TIMEOUT')),
    ).set(responseTimeout);

    // Repair brings the request to a fork that is reconnecting, so a patient caller waits for it.
    const isFork = session.delivery.roster.peers.get(callee)?.stream;
    let ackTimeLeft =
      ACK_TIMEOUT + (isFork ? Math.max(0, responseTimeout - DEFAULT_RESPONSE_TIMEOUT) : 0);
    const ackTimer = new Timer(() => {
      if (session.delivery.link === Link.Open) ackTimeLeft -= ACK_TICK;
      if (ackTimeLeft > 0) ackTimer.set(ACK_TICK);
      else fail(RpcError.builtIn('CONNECTION_TIMEOUT'));
    });
    // Stops upstream's timer, which runs even while the request cannot leave.
    ack.resolve();
    ack.resolve = () => ackTimer.clear();

    const call = new SendCall(session, undefined, {
      written: () => {
        if (++writes === 1) ackTimer.set(ACK_TICK);
        // As upstream, a long upload is not counted against the callee while it makes progress.
        else if (deadline.isSet) deadline.set(responseTimeout);
      },
      // Whether a request in doubt arrived, the ack will tell.
      failed: (error) =>
        error.reason === DataDeliveryErrorReason.Unconfirmed || fail(toRpcError(error)),
    });
    const unwatch = onAbort(signal, () => {
      const error = new DataDeliveryError(DataDeliveryErrorReason.Aborted, signal!.reason);
      error.safeToResend = !writes;
      fail(toRpcError(error));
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
    } catch (error) {
      stop();
      throw error instanceof DataDeliveryError ? toRpcError(error) : error;
    }
  }

  /** Upstream hands the request to its stream manager or to a listener before its first await. */
  private async publishThrough(
    call: SendCall,
    request: [string, string, string, string, number, number],
  ): Promise<void> {
    let sent: Promise<void> | undefined;
    const send = ({ packet }: { packet: DataPacket }): unknown => (sent = call.send(packet));
    this['outgoingDataStreamManager'] = this.streams.through(call);
    this.on('sendDataPacket', send);
    const published = super.publishRpcRequest(...request);
    this.off('sendDataPacket', send);
    await Promise.all([published, sent]);
  }
}
