import { DisconnectReason, LeaveRequest_Action, SignalRequest } from '@livekit/protocol';
import type { WebSocketStream } from '../../../api/WebSocketStream';

/**
 * A signal socket that has gone silent, kept open until a new one works. If the user hangs up
 * meanwhile, TCP brings the Leave when the network is back. A new socket could not: the server
 * resumes by identity alone, so it might end a call that the user has begun since.
 */
export class StalledSocket {
  private readonly socket: WebSocket;

  /**
   * Takes the socket from the signal client, which no longer reads `stream` and cannot close it.
   */
  constructor(stream: WebSocketStream) {
    this.socket = stream['ws'];
    this.socket.onmessage = null;
    Object.assign(stream, { close: () => {} });
  }

  sendLeave(): void {
    const { socket } = this;
    const value = {
      reason: DisconnectReason.CLIENT_INITIATED,
      action: LeaveRequest_Action.DISCONNECT,
    };
    const request = new SignalRequest({ message: { case: 'leave', value } });
    if (socket.readyState === WebSocket.OPEN) socket.send(request.toBinary() as BufferSource);
  }

  close(): void {
    this.socket.close(1000);
  }
}
