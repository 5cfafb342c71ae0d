import { DataPacket, type RpcRequest } from '@livekit/protocol';
import type { StructuredLogger } from '../../../logger';
import { trim } from '../../core/bounded';
import { HANDLER_WAIT } from '../../core/limits';
import { DataChannelKind } from '../../data-channel/types';
import type { TextStreamReader } from '../../data-stream/incoming/StreamReader';
import type OutgoingDataStreamManager from '../../data-stream/outgoing/OutgoingDataStreamManager';
import { RoomEvent } from '../../events';
import RpcServerManager from '../../rpc/server/RpcServerManager';
import { RpcError, type RpcInvocationData, RpcRequestAttrs } from '../../rpc/utils';
import { Readiness } from '../../session/ports';
import type { Received } from '../codec/incoming';
import { requestIn } from '../codec/kinds';
import { clock } from '../platform/clock';
import { sendInCall } from '../publish';
import type { PacketConsumer, RoomData } from '../room/RoomData';

/** How long a request that is still arriving may hold up its caller's later ones. */
const MAX_TURN = 30_000;
/** The most entries in `deadlines` and in `acked`. */
const MAX_TRACKED_REQUESTS = 10_000;
const GIVEN_UP = -Infinity;

type Handler = (data: RpcInvocationData) => Promise<string>;

/**
 * Starts each caller's handlers in the order of its calls, and skips a call that the caller has
 * given up on. An instance of upstream's RPC server does the rest for each request.
 */
export class RpcCallee extends RpcServerManager implements PacketConsumer {
  /** By caller: resolves once its last request so far has started or failed. */
  private readonly turns = new Map<string, Promise<void>>();

  /** When each caller gives up, by the id of the stream or packet that carries its request. */
  private readonly deadlines = new Map<string, number>();

  /** The requests that were acked early, when they were buffered to wait for a handler. */
  private readonly acked = new Set<string>();

  private connectedAt = -Infinity;

  constructor(
    private readonly data: RoomData,
    private readonly logger: StructuredLogger,
    private readonly streams: OutgoingDataStreamManager,
    private readonly clientProtocol: (identity: string) => number,
  ) {
    super(logger, streams, clientProtocol);
    data.rpc = this;
    data.room.on(RoomEvent.ConnectionStateChanged, (state) => {
      if (state === 'connecting') this.connectedAt = Infinity;
      else this.connectedAt = Math.min(this.connectedAt, clock.now());
    });
  }

  override registerRpcMethod(method: string, handler: Handler): void {
    super.registerRpcMethod(method, handler);
    this.data.wake();
  }

  override handleIncomingRpcRequest(caller: string, request: RpcRequest): Promise<void> {
    return this.serve(caller, request.id, request.method, (server) =>
      server.handleIncomingRpcRequest(caller, request),
    );
  }

  override handleIncomingDataStream(
    reader: TextStreamReader,
    caller: string,
    attributes: Record<string, string>,
  ): Promise<void> {
    const method = attributes[RpcRequestAttrs.RPC_REQUEST_METHOD];
    return this.serve(caller, reader.info.id, method, (server) =>
      server.handleIncomingDataStream(reader, caller, attributes),
    );
  }

  /** Shortly after connecting, a request is buffered until the app registers its method. */
  readiness(received: Received): Readiness {
    const request = requestIn(received.packet.value);
    this.noteDeadline(received);
    const isEarly = request && clock.now() < this.connectedAt + HANDLER_WAIT;
    return isEarly && !this.handlerOf(request.method) ? Readiness.Later : Readiness.Now;
  }

  /** Acks a request as soon as it is buffered, because some SDKs wait only 2 s for the ack. */
  preview(received: Received): void {
    const { packet, identity } = received;
    this.noteDeadline(received);
    const requestId = requestIn(packet.value)?.id;
    if (!requestId) return;
    const value = { case: 'rpcAck', value: { requestId } } as const;
    void this.reply(this.send(new DataPacket({ destinationIdentities: [identity], value })));
    trim(this.acked.add(requestId), MAX_TRACKED_REQUESTS);
  }

  /**
   * Cancels the unstarted requests of a fork whose session has ended. Its app was told that they
   * failed.
   */
  interrupt(identity: string): void {
    for (const key of this.deadlines.keys())
      if (key.slice(key.indexOf(' ') + 1) === identity) this.deadlines.set(key, GIVEN_UP);
  }

  private noteDeadline({ packet, identity, streamId, frame, isAbort }: Received): void {
    if (!frame?.deadline && !isAbort) return;
    const { deadlines } = this;
    const key = `${streamId ?? requestIn(packet.value)?.id} ${identity}`;
    if (isAbort && deadlines.has(key)) deadlines.set(key, GIVEN_UP);
    else if (!isAbort && !deadlines.has(key))
      trim(deadlines.set(key, frame!.deadline!), MAX_TRACKED_REQUESTS);
  }

  private async serve(
    caller: string,
    id: string,
    method: string,
    handle: (server: RpcServerManager) => Promise<void>,
  ): Promise<void> {
    const { turns, deadlines } = this;
    const { session } = this.data.engine;
    const before = turns.get(caller);
    let pass!: () => void;
    const passed = new Promise<void>((resolve) => (pass = resolve));
    const cancel = clock.after(MAX_TURN, pass);
    const turn: Promise<void> = Promise.all([before, passed]).then(() => {
      cancel();
      if (turns.get(caller) === turn) turns.delete(caller);
    });
    turns.set(caller, turn);

    const server = new RpcServerManager(this.logger, this.streams, this.clientProtocol);
    let isGivenUp = false;
    server.on('sendDataPacket', ({ packet }) => void this.reply(this.send(packet, isGivenUp)));
    server.registerRpcMethod(method, async (invocation) => {
      if (before) await before;
      pass();
      if (session.isEnded) throw RpcError.builtIn('RECIPIENT_DISCONNECTED');
      isGivenUp = clock.now() >= (deadlines.get(`${id} ${caller}`) ?? Infinity);
      if (isGivenUp) throw RpcError.builtIn('RESPONSE_TIMEOUT');
      const handler = this.handlerOf(method);
      if (!handler) throw RpcError.builtIn('UNSUPPORTED_METHOD');
      return handler(invocation);
    });
    await this.reply(handle(server));
    deadlines.delete(`${id} ${caller}`);
    pass();
  }

  private handlerOf(method: string): Handler | undefined {
    return this['rpcHandlers'].get(method);
  }

  private async send(packet: DataPacket, isGivenUp = false): Promise<void> {
    const { engine } = this.data.room.localParticipant;
    const { value } = packet;
    if (value.case !== 'rpcAck' && !isGivenUp)
      return engine.sendDataPacket(packet, DataChannelKind.RELIABLE);
    if (value.case === 'rpcAck' && this.acked.delete(value.value.requestId)) return;
    // The empty observer hides failures: a lost ack is not the app's concern, nor is the response
    // to a call that it never saw.
    await sendInCall(engine, this.data.engine.session.call({ observer: {} }), packet);
  }

  /** Nobody awaits a reply, so one that cannot be sent is logged. */
  private reply(sent: Promise<void>): Promise<void> {
    return sent.catch((error) => this.logger.warn('could not send an RPC response', { error }));
  }
}
