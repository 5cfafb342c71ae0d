import type { DataPacket } from '@livekit/protocol';
import type { StructuredLogger } from '../../logger';
import type OutgoingDataStreamManager from '../data-stream/outgoing/OutgoingDataStreamManager';
import RpcServerManager from '../rpc/server/RpcServerManager';
import type { RoomDelivery } from './RoomDelivery';

/** Upstream's RPC server. Nobody awaits its replies, so one that cannot be sent is logged. */
export class RpcCallee extends RpcServerManager {
  constructor(
    private readonly delivery: RoomDelivery,
    log: StructuredLogger,
    streams: OutgoingDataStreamManager,
    clientProtocol: (identity: string) => number,
  ) {
    super(log, streams, clientProtocol);
    this.on('sendDataPacket', ({ packet }) => {
      if (packet.value.case === 'rpcAck') delivery.session.sendQuietly(packet);
      else void this.reply(this.send(packet));
    });
  }

  override handleIncomingRpcRequest(
    ...args: Parameters<RpcServerManager['handleIncomingRpcRequest']>
  ): Promise<void> {
    return this.reply(super.handleIncomingRpcRequest(...args));
  }

  override handleIncomingDataStream(
    ...args: Parameters<RpcServerManager['handleIncomingDataStream']>
  ): Promise<void> {
    return this.reply(super.handleIncomingDataStream(...args));
  }

  private async send(packet: DataPacket): Promise<void> {
    await this.delivery.session.sender.send(packet);
  }

  private reply(sent: Promise<void>): Promise<void> {
    return sent.catch((error) => this['log'].warn('could not send an RPC response', { error }));
  }
}
