import { randomUUID } from 'node:crypto';
import type { DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import { type Delivered, MAX_LINK_MESSAGE } from '../room/link/Link';
import { LINK_CALL_PREFIX } from '../room/link/frame';
import type { Outbox } from './Outbox';
import type { EndReason, LinkedPage } from './LinkedPage';
import { encode, encodeInline, toHeader } from './packets';
import { now, registeredBefore, withoutInterceptors } from './sdk';

const REQUEST_TOPIC = 'lk.rpc_request';
const RESPONSE_TOPIC = 'lk.rpc_response';
export const RPC_TOPICS = [REQUEST_TOPIC, RESPONSE_TOPIC];
const ID = 'lk.rpc_request_id';
const METHOD = 'lk.rpc_request_method';
const TIMEOUT = 'lk.rpc_request_response_timeout_ms';
/**
 * An incoming request waits this long for its method to be registered, but only during the start-up
 * time after its link began.
 */
const METHOD_WAIT = 5000;
const START_UP_TIME = 10_000;
/** The same value as the SDK's default. */
const DEFAULT_TIMEOUT = 15_000;
/**
 * Limits the payload size of one identity's running requests. The minimum cost caps their number at
 * 10,000.
 */
const MAX_LOAD = 64 * 1024 * 1024;
const MIN_COST = Math.ceil(MAX_LOAD / 10_000);

type Method = (invocation: rtc.RpcInvocationData) => Promise<string>;
type Request = { id: string; method: string; payload: string; responseTimeoutMs: number };
type Outcome = string | { code: number; message: string; data?: string };

interface Call {
  readonly peer: LinkedPage;
  isAcked: boolean;
  /**
   * Set if the identity was listed again but its link was still suspended, so a new page may hold
   * it. The value is the link's `quietSince` at the time of the call.
   */
  readonly suspendedQuietSince?: number;
  settle(outcome: Outcome | undefined): void;
}

/** A page's request that waits for its method to be registered. */
interface WaitingRequest {
  readonly peer: LinkedPage;
  /** The id by which the page can cancel the request. */
  readonly id: string;
  readonly method: string;
  end(mayStart: boolean): void;
}

const builtIn = (name: keyof typeof rtc.RpcError.ErrorCode): rtc.RpcError =>
  rtc.RpcError.builtIn(name);

const toOutcome = ({ code, message, data }: rtc.RpcError): Outcome => ({
  code: Number(code),
  message,
  data,
});

/** Encodes a request or response as the SDK does: as a text stream, here of one packet. */
function asStream(
  peer: LinkedPage,
  topic: string,
  attributes: Record<string, string>,
  payload: string,
): Uint8Array {
  const content = Buffer.from(payload);
  const info = { streamId: randomUUID(), mimeType: 'text/plain', timestamp: Date.now() };
  const header = toHeader({ ...info, topic, attributes, totalSize: content.length });
  return encodeInline(header, content, peer.canInflate);
}

/** RPC over links, with the methods and interceptors that the app gives its local participant. */
export class Rpc {
  private methods = new Map<string, Method>();

  private interceptors = new Set<rtc.RpcInterceptor>();

  private readonly calls = new Map<string, Call>();

  private readonly loads = new Map<string, number>();

  private readonly early = new Set<WaitingRequest>();

  constructor(
    private readonly outbox: Outbox,
    private readonly linked: (identity: string) => LinkedPage | undefined,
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
    follow('registerRpcMethod', (name: string, method: Method) => {
      methods.set(name, method);
      for (const call of this.early) if (call.method === name) call.end(true);
    });
    follow('unregisterRpcMethod', (name: string) => methods.delete(name));
    follow('addRpcInterceptor', (added: rtc.RpcInterceptor) => interceptors.add(added));
    follow('removeRpcInterceptor', (removed: rtc.RpcInterceptor) => interceptors.delete(removed));

    const performRpc = local.performRpc.bind(local);
    const performBare = local.performRpc.bind(withoutInterceptors(local));
    const perform = async (call: rtc.RpcCallInfo): Promise<string> => {
      const peer = this.linked(call.destinationIdentity);
      const { method, payload, responseTimeout = DEFAULT_TIMEOUT } = call;
      const isTimeout = responseTimeout === responseTimeout >>> 0;
      // Leave invalid or unusual arguments for the SDK to validate.
      if (!peer || typeof method !== 'string' || typeof payload !== 'string' || !isTimeout)
        return performBare(call);
      const deadline = now() + responseTimeout;
      const outcome = await this.call(peer, call, responseTimeout);
      if (typeof outcome === 'string') return outcome;
      if (outcome) throw new rtc.RpcError(outcome.code, outcome.message, outcome.data);
      return perform({ ...call, responseTimeout: Math.max(1, Math.floor(deadline - now())) });
    };
    local.performRpc = async (params) => {
      if (!this.linked(params?.destinationIdentity)) return performRpc(params);
      const { destinationIdentity, method, payload, responseTimeout } = params;
      return [...interceptors].reduceRight<rtc.OutgoingRpcNext>(
        (next, layer) => (call) => layer.interceptOutgoing?.(call, next) ?? next(call),
        perform,
      )({ destinationIdentity, method, payload, responseTimeout });
    };
  }

  /** `streamId`: set if the request came as a stream. */
  serve(peer: LinkedPage, request: Request, deadline = Infinity, streamId = request.id): void {
    const { id: requestId } = request;
    peer.send({ packet: encode({ case: 'rpcAck', value: { requestId } }) });
    void this.invoke(peer, request, deadline, streamId).then((outcome) => {
      const packet =
        typeof outcome === 'string'
          ? asStream(peer, RESPONSE_TOPIC, { [ID]: requestId }, outcome)
          : encode({
              case: 'rpcResponse',
              value: { requestId, value: { case: 'error', value: outcome } },
            });
      return this.outbox.inTurn([peer], undefined, () => peer.send({ packet, isDirected: true }));
    });
  }

  /** A request or a response that came as a text stream, which `last` has completed. */
  streamed(peer: LinkedPage, header: DataStream_Header, payload: string, last: Delivered): void {
    const { [ID]: id = '', [METHOD]: method = '', [TIMEOUT]: timeout } = header.attributes;
    if (header.topic !== REQUEST_TOPIC) return this.answered(peer, id, payload);
    const responseTimeoutMs = Number(timeout) || DEFAULT_TIMEOUT;
    this.serve(peer, { id, method, payload, responseTimeoutMs }, last.deadline, header.streamId);
  }

  acked(peer: LinkedPage, id: string): void {
    const call = this.calls.get(id);
    if (call?.peer === peer) call.isAcked = true;
  }

  answered(peer: LinkedPage, id: string, outcome: Outcome): void {
    const call = this.calls.get(id);
    if (call?.peer === peer) call.settle(outcome);
  }

  /** Drops a waiting request that the page cancelled, by its request id or stream id. */
  cancelled(peer: LinkedPage, id: string): void {
    for (const call of this.early) if (call.peer === peer && call.id === id) call.end(false);
  }

  ended(peer: LinkedPage, reason: EndReason): void {
    for (const call of this.early) if (call.peer === peer) call.end(false);
    for (const call of this.calls.values()) {
      if (call.peer !== peer) continue;
      const isForNewPage =
        reason === 'replaced' && call.suspendedQuietSince === peer.link.quietSince;
      call.settle(isForNewPage ? undefined : toOutcome(builtIn('RECIPIENT_DISCONNECTED')));
    }
  }

  /**
   * Sends a request over the link. Yields no outcome if it was never written and a new page has
   * taken the identity, in which case the caller retries.
   */
  private call(
    peer: LinkedPage,
    call: rtc.RpcCallInfo,
    timeout: number,
  ): Promise<Outcome | undefined> {
    const { link, identity } = peer;
    const { method, payload } = call;
    const id = LINK_CALL_PREFIX + randomUUID();
    const responseTimeoutMs = Math.min(Math.ceil(timeout), 2 ** 31 - 1);
    const attributes = {
      [ID]: id,
      [METHOD]: method,
      [TIMEOUT]: `${responseTimeoutMs}`,
      'lk.rpc_request_version': '2',
    };
    const packet = asStream(peer, REQUEST_TOPIC, attributes, payload);
    if (packet.length > MAX_LINK_MESSAGE) throw builtIn('REQUEST_PAYLOAD_TOO_LARGE');
    const deadline = now() + responseTimeoutMs;
    const message = { packet, deadline, isDirected: true };
    peer.callsEndAt = Math.max(peer.callsEndAt, deadline);
    return new Promise((resolve) => {
      const pending: Call = {
        peer,
        isAcked: false,
        suspendedQuietSince:
          link.isSuspended && this.isListed(identity) ? link.quietSince : undefined,
        settle: (outcome) => {
          clearTimeout(timer);
          this.calls.delete(id);
          message.deadline = -Infinity;
          resolve(outcome);
        },
      };
      const timer = setTimeout(() => {
        const error = builtIn(pending.isAcked ? 'RESPONSE_TIMEOUT' : 'CONNECTION_TIMEOUT');
        pending.settle(toOutcome(error));
      }, responseTimeoutMs);
      this.calls.set(id, pending);
      void this.outbox.inTurn([peer], undefined, () => peer.send(message));
    });
  }

  /** Waits for the method to be registered. Resolves false if the page cancels or the link ends. */
  private awaitMethod(
    peer: LinkedPage,
    id: string,
    method: string,
    wait: number,
  ): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (mayStart: boolean): void => {
        clearTimeout(timer);
        this.early.delete(call);
        resolve(mayStart);
      };
      const call = { peer, id, method, end };
      const timer = setTimeout(() => end(true), wait);
      this.early.add(call);
    });
  }

  private async invoke(
    peer: LinkedPage,
    request: Request,
    deadline: number,
    id: string,
  ): Promise<Outcome> {
    const { id: requestId, method, payload, responseTimeoutMs: responseTimeout } = request;
    const { identity } = peer;
    const load = this.loads.get(identity) ?? 0;
    const cost = Math.max(MIN_COST, requestId.length + payload.length);
    if (load >= MAX_LOAD) return toOutcome(builtIn('APPLICATION_ERROR'));
    this.loads.set(identity, load + cost);
    try {
      const wait = Math.min(
        METHOD_WAIT,
        peer.startedAt + START_UP_TIME - now(),
        (deadline - now()) / 2,
      );
      if (
        !this.methods.has(method) &&
        wait > 0 &&
        !(await this.awaitMethod(peer, id, method, wait))
      )
        throw builtIn('RESPONSE_TIMEOUT');
      if (!this.methods.has(method)) throw builtIn('UNSUPPORTED_METHOD');
      const handle = [...this.interceptors].reduceRight<rtc.IncomingRpcNext>(
        (next, layer) => (invocation) =>
          layer.interceptIncoming?.(invocation, next) ?? next(invocation),
        async (invocation) => {
          const handler = this.methods.get(invocation.method ?? method);
          if (!handler) throw builtIn('UNSUPPORTED_METHOD');
          return handler(invocation);
        },
      );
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
      // Log exactly as the SDK does, since an app's alerts may match this text.
      console.warn(
        `Uncaught error returned by RPC handler for ${method}. Returning APPLICATION_ERROR instead.`,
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
