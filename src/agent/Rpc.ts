import { randomUUID } from 'node:crypto';
import { DataPacket, type DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import { MAX_LINK_MESSAGE } from '../room/link/Link';
import { LINK_CALL_PREFIX } from '../room/link/frame';
import type { EndReason, Peer } from './Peer';
import { now, registeredBefore } from './sdk';

const REQUEST_TOPIC = 'lk.rpc_request';
export const RPC_TOPICS = [REQUEST_TOPIC, 'lk.rpc_response'];
/** The SDK's own. */
const DEFAULT_TIMEOUT = 15_000;
/** The payloads of one identity's running calls, of which there may be 10,000 small ones. */
const MAX_LOAD = 64 * 1024 * 1024;
const MIN_COST = Math.ceil(MAX_LOAD / 10_000);

type Method = (invocation: rtc.RpcInvocationData) => Promise<string>;
type Request = { id: string; method: string; payload: string; responseTimeoutMs: number };
type Outcome = string | { code: number; message: string; data?: string };

interface Call {
  readonly peer: Peer;
  isAcked: boolean;
  /** Set if it was made to a page that is back, and may be another: when the old one was last heard. */
  readonly inDoubtSince?: number;
  settle(outcome: Outcome | undefined): void;
}

const builtIn = (name: keyof typeof rtc.RpcError.ErrorCode): rtc.RpcError =>
  rtc.RpcError.builtIn(name);

const toOutcome = ({ code, message, data }: rtc.RpcError): Outcome => ({
  code: Number(code),
  message,
  data,
});

const encode = (packet: ConstructorParameters<typeof DataPacket>[0]): Uint8Array =>
  new DataPacket(packet).toBinary();

/** RPC over links, with the methods and interceptors that the app gives its local participant. */
export class Rpc {
  private methods = new Map<string, Method>();

  private interceptors = new Set<rtc.RpcInterceptor>();

  private readonly calls = new Map<string, Call>();

  private readonly loads = new Map<string, number>();

  constructor(
    private readonly linked: (identity: string) => Peer | undefined,
    private readonly isListed: (identity: string) => boolean,
  ) {}

  wrap(local: rtc.LocalParticipant): void {
    const methods = (this.methods = new Map(
      registeredBefore<[string, Method]>(local, 'rpcHandlers'),
    ));
    const interceptors = (this.interceptors = new Set(
      registeredBefore<rtc.RpcInterceptor>(local, 'rpcInterceptors'),
    ));
    const follow = <A extends unknown[]>(name: string, note: (...args: A) => unknown): void => {
      const original = Reflect.get(local, name)?.bind(local);
      if (original) Reflect.set(local, name, (...args: A) => (note(...args), original(...args)));
    };
    follow('registerRpcMethod', (name: string, method: Method) => methods.set(name, method));
    follow('unregisterRpcMethod', (name: string) => methods.delete(name));
    follow('addRpcInterceptor', (added: rtc.RpcInterceptor) => interceptors.add(added));
    follow('removeRpcInterceptor', (removed: rtc.RpcInterceptor) => interceptors.delete(removed));

    const performRpc = local.performRpc.bind(local);
    const perform = async (call: rtc.RpcCallInfo): Promise<string> => {
      const peer = this.linked(call.destinationIdentity);
      if (!peer) return performRpc(call);
      const { responseTimeout = DEFAULT_TIMEOUT } = call;
      const deadline = now() + responseTimeout;
      const outcome = await this.call(peer, call, responseTimeout);
      if (typeof outcome === 'string') return outcome;
      if (outcome) throw new rtc.RpcError(outcome.code, outcome.message, outcome.data);
      return perform({ ...call, responseTimeout: Math.max(1, Math.floor(deadline - now())) });
    };
    local.performRpc = async (params) => {
      if (!this.linked(params.destinationIdentity)) return performRpc(params);
      return [...interceptors].reduceRight<rtc.OutgoingRpcNext>(
        (next, layer) => (call) => layer.interceptOutgoing?.(call, next) ?? next(call),
        perform,
      )({ ...params });
    };
  }

  serve(peer: Peer, request: Request): void {
    const { id: requestId } = request;
    const reply = (value: Parameters<typeof encode>[0]): unknown =>
      peer.send({ packet: encode(value), isDirected: true });
    reply({ value: { case: 'rpcAck', value: { requestId } } });
    void this.invoke(peer, request).then((outcome) => {
      const value =
        typeof outcome === 'string'
          ? ({ case: 'payload', value: outcome } as const)
          : ({ case: 'error', value: outcome } as const);
      reply({ value: { case: 'rpcResponse', value: { requestId, value } } });
    });
  }

  /** A request or a response that came as a text stream. */
  streamed(peer: Peer, header: DataStream_Header, payload: string): void {
    const {
      'lk.rpc_request_id': id = '',
      'lk.rpc_request_method': method = '',
      'lk.rpc_request_response_timeout_ms': timeout,
    } = header.attributes;
    if (header.topic !== REQUEST_TOPIC) return this.answered(peer, id, payload);
    const responseTimeoutMs = Number(timeout) || DEFAULT_TIMEOUT;
    this.serve(peer, { id, method, payload, responseTimeoutMs });
  }

  acked(peer: Peer, id: string): void {
    const call = this.calls.get(id);
    if (call?.peer === peer) call.isAcked = true;
  }

  answered(peer: Peer, id: string, outcome: Outcome): void {
    const call = this.calls.get(id);
    if (call?.peer === peer) call.settle(outcome);
  }

  ended(peer: Peer, reason: EndReason): void {
    for (const call of this.calls.values()) {
      if (call.peer !== peer) continue;
      const isForNewPage = reason === 'replaced' && call.inDoubtSince === peer.link.quietSince;
      call.settle(isForNewPage ? undefined : toOutcome(builtIn('RECIPIENT_DISCONNECTED')));
    }
  }

  /** Gives nothing if the call never left, and was meant for a page that has taken this one's place. */
  private call(peer: Peer, call: rtc.RpcCallInfo, timeout: number): Promise<Outcome | undefined> {
    const { link, identity } = peer;
    const { method, payload } = call;
    const id = LINK_CALL_PREFIX + randomUUID();
    const responseTimeoutMs = Math.min(Math.ceil(timeout), 2 ** 31 - 1);
    const value = { id, method, payload, responseTimeoutMs, version: 1 };
    const packet = encode({ value: { case: 'rpcRequest', value } });
    if (packet.length > MAX_LINK_MESSAGE) throw builtIn('REQUEST_PAYLOAD_TOO_LARGE');
    const deadline = now() + responseTimeoutMs;
    peer.callsEndAt = Math.max(peer.callsEndAt, deadline);
    return new Promise((resolve) => {
      const pending: Call = {
        peer,
        isAcked: false,
        inDoubtSince: link.isSuspended && this.isListed(identity) ? link.quietSince : undefined,
        settle: (outcome) => {
          clearTimeout(timer);
          this.calls.delete(id);
          resolve(outcome);
        },
      };
      const timer = setTimeout(() => {
        const error = builtIn(pending.isAcked ? 'RESPONSE_TIMEOUT' : 'CONNECTION_TIMEOUT');
        pending.settle(toOutcome(error));
      }, responseTimeoutMs);
      this.calls.set(id, pending);
      void peer.send({ packet, deadline, isDirected: true });
    });
  }

  private async invoke(peer: Peer, request: Request): Promise<Outcome> {
    const { id: requestId, method, payload, responseTimeoutMs: responseTimeout } = request;
    const { identity } = peer;
    const handle = [...this.interceptors].reduceRight<rtc.IncomingRpcNext>(
      (next, layer) => (invocation) =>
        layer.interceptIncoming?.(invocation, next) ?? next(invocation),
      async (invocation) => {
        const handler = this.methods.get(invocation.method ?? method);
        if (!handler) throw builtIn('UNSUPPORTED_METHOD');
        return handler(invocation);
      },
    );
    const load = this.loads.get(identity) ?? 0;
    const cost = Math.max(MIN_COST, requestId.length + payload.length);
    if (load >= MAX_LOAD) return toOutcome(builtIn('APPLICATION_ERROR'));
    this.loads.set(identity, load + cost);
    try {
      const invocation = {
        requestId,
        callerIdentity: identity,
        payload,
        responseTimeout,
        method,
      };
      const response = `${(await handle(invocation)) ?? ''}`;
      if (Buffer.byteLength(response) + requestId.length < MAX_LINK_MESSAGE - 64) return response;
      throw builtIn('RESPONSE_PAYLOAD_TOO_LARGE');
    } catch (error) {
      if (error instanceof rtc.RpcError) return toOutcome(error);
      console.warn(
        `The RPC handler for ${method} failed, so its caller gets APPLICATION_ERROR.`,
        error,
      );
      return toOutcome(builtIn('APPLICATION_ERROR'));
    } finally {
      const rest = this.loads.get(identity)! - cost;
      if (rest) this.loads.set(identity, rest);
      else this.loads.delete(identity);
    }
  }
}
