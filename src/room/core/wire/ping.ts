// A ping is an RPC request for a method that nobody has. Every SDK answers it without a word to its app.
import { type Bytes, Writer } from './protobuf';
import { PacketField, wrap } from './stamp';

/** Starts the id of each ping, and so of its answers. */
export const PING_PREFIX = 'lkr-ping-';
const METHOD = 'lk.reliable.ping';
const TIMEOUT = 10_000;

/** A ping, or one of the packets that answer it. */
export interface Ping {
  readonly id: string;
  readonly isAnswer: boolean;
}

export function writePing(id: string): Bytes {
  const request = new Writer().string(1, id).string(2, METHOD).uint(4, TIMEOUT).uint(5, 1);
  return wrap(PacketField.RpcRequest, request);
}

export function writePingAnswer(id: string): Bytes {
  return wrap(PacketField.RpcAck, new Writer().string(1, id));
}

/** A successful RPC response with an empty payload. */
export function writeResponse(id: string): Bytes {
  return wrap(PacketField.RpcResponse, new Writer().string(1, id).string(2, ''));
}
