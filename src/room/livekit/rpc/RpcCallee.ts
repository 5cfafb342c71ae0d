import type { DataPacket, RpcRequest } from '@livekit/protocol';
import type { StructuredLogger } from '../../../logger';
import { HANDLER_WAIT } from '../../core/limits';
import { DataChannelKind } from '../../data-channel/types';
import type { TextStreamReader } from '../../data-stream/incoming/StreamReader';
import type OutgoingDataStreamManager from '../../data-stream/outgoing/OutgoingDataStreamManager';
import { RoomEvent } from '../../events';
import RpcServerManager from '../../rpc/server/RpcServerManager';
import { RpcError, type RpcInvocationData, RpcRequestAttrs } from '../../rpc/utils';
import { sleep } from '../../session/Timer';
import { clock } from '../platform/clock';
import { sendInCall } from '../publish';
import type { RoomData } from '../room/RoomData';

const METHOD_POLL = 20;
/** How long a request that is still arriving may hold up its caller's later ones. */
const MAX_TURN = 30_000;

type Handler = (data: RpcInvocationData) => Promise<string>;

/** Starts each caller's handlers in the order of its calls. Upstream's server does the rest, per request. */
export class RpcCallee extends RpcServerManager {
  /** By caller: resolves once its last request so far has started or failed. */
  private readonly turns = new Map<string, Promise<void>>();

  /** Shared by the requests that wait for their method, so that they wake in order. */
  private poll?: Promise<void>;

  private connectedAt = -Infinity;

  constructor(
    private readonly data: RoomData,
    private readonly logger: StructuredLogger,
    private readonly streams: OutgoingDataStreamManager,
    private readonly clientProtocol: (identity: string) => number,
  ) {
    super(logger, streams, clientProtocol);
    data.room.on(RoomEvent.ConnectionStateChanged, (state) => {
      if (state === 'connecting') this.connectedAt = Infinity;
      else this.connectedAt = Math.min(this.connectedAt, clock.now());
    });
  }

  override handleIncomingRpcRequest(caller: string, request: RpcRequest): Promise<void> {
    return this.serve(caller, request.method, (server) =>
      server.handleIncomingRpcRequest(caller, request),
    );
  }

  override handleIncomingDataStream(
    reader: TextStreamReader,
    caller: string,
    attributes: Record<string, string>,
  ): Promise<void> {
    return this.serve(caller, attributes[RpcRequestAttrs.RPC_REQUEST_METHOD], (server) =>
      server.handleIncomingDataStream(reader, caller, attributes),
    );
  }

  private async serve(
    caller: string,
    method: string,
    handle: (server: RpcServerManager) => Promise<void>,
  ): Promise<void> {
    const { turns } = this;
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
    server.on('sendDataPacket', ({ packet }) => void this.reply(this.send(packet)));
    server.registerRpcMethod(method, async (invocation) => {
      if (before) await before;
      pass();
      if (this.poll) await this.poll;
      while (!this.handlerOf(method) && clock.now() < this.connectedAt + HANDLER_WAIT) {
        await (this.poll ??= sleep(clock, METHOD_POLL).then(() => (this.poll = undefined)));
      }
      const handler = this.handlerOf(method);
      if (!handler) throw RpcError.builtIn('UNSUPPORTED_METHOD');
      return handler(invocation);
    });
    await this.reply(handle(server));
    pass();
  }

  private handlerOf(method: string): Handler | undefined {
    return this['rpcHandlers'].get(method);
  }

  private async send(packet: DataPacket): Promise<void> {
    const { engine } = this.data.room.localParticipant;
    if (packet.value.case !== 'rpcAck')
      return engine.sendDataPacket(packet, DataChannelKind.RELIABLE);
    // A lost ack is not the app's concern.
    await sendInCall(engine, this.data.engine.session.call({ observer: {} }), packet);
  }

  /** Nobody awaits a reply, so one that cannot be sent is logged. */
  private reply(sent: Promise<void>): Promise<void> {
    return sent.catch((error) => this.logger.warn('could not send an RPC response', { error }));
  }
}
