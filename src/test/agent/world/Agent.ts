import { DataPacket } from '@livekit/protocol';
import { Room } from '../Call';
import type { Seat } from './Server';
import type { World } from './World';

const RELIABLE = 1;
const ACK_TIMEOUT = 7000;

/**
 * The real companion on a model of the Rust SDK, which keeps no order between data and streams,
 * hands over some packets twice, and names only the senders that it lists.
 */
export class Agent {
  readonly identity = 'agent';
  readonly latency = 2;
  readonly room = new Room();
  /** What its app got, by sender. */
  readonly got: Record<string, string[]> = {};
  readonly failures: any[] = [];
  seat?: Seat;
  private sequence = 0;
  private readonly sids = new Map<string, string>();
  private readonly calls = new Map<string, (code?: number) => void>();
  private readonly waiting: Array<() => void> = [];

  constructor(private readonly world: World) {
    const { room } = this;
    const me = Object.assign(room.localParticipant, {
      publishData: (payload, { topic, destination_identities: to }) =>
        this.write('user', { payload, topic }, to),
      sendText: (text, { streamId, destinationIdentities: to }) =>
        this.later(() => this.write('streamHeader', this.header(streamId, text), to)),
      performRpc: ({ destinationIdentity, method }) => this.call(destinationIdentity, method),
    });
    world.reliable(room, { onDeliveryFailed: (failure) => this.failures.push(failure) });
    const note = (from = 'nobody', text) => (this.got[from] ??= []).push(text);
    room.on('dataReceived', (bytes, from) => note(from?.identity, `${Buffer.from(bytes)}`));
    room.registerTextStreamHandler('t', ({ info }, { identity }) => note(identity, info.streamId));
    me.registerRpcMethod('m', async ({ callerIdentity, payload }) => note(callerIdentity, payload));
    this.connect();
  }

  /** The SDK unlists everyone, and holds what is sent until it is back. */
  rejoin(duration: number) {
    const { clock, server } = this.world;
    if (!this.seat) return;
    server.drop(this.seat);
    this.seat = undefined;
    [...this.sids.keys()].forEach((identity) => this.learn(identity, undefined));
    clock.after(duration, () => this.connect());
  }

  learn(identity: string, sid: string | undefined) {
    if (identity === this.identity || sid === this.sids.get(identity)) return;
    if (this.sids.delete(identity)) this.room.unlist(identity);
    if (sid && this.sids.set(identity, sid)) this.room.list(identity);
  }

  receive(bytes: Uint8Array) {
    const { value, participantIdentity: from } = DataPacket.fromBinary(bytes) as any;
    const { payload, topic, streamId, requestId, id, method } = value.value ?? {};
    if (value.case === 'user') {
      const sender = this.room.remoteParticipants.get(from);
      const copies = topic && this.world.random() < 0.02 ? 2 : 1;
      for (let i = 0; i < copies; i++)
        this.room.emit('dataReceived', payload, sender, RELIABLE, topic);
    } else if (value.case === 'streamHeader') {
      void this.later(() => this.room.stream(from, topic, streamId));
    } else if (value.case === 'rpcResponse') {
      this.calls.get(requestId)?.(value.value.value.value?.code);
    } else if (value.case === 'rpcRequest') {
      this.room.localParticipant.rpcHandlers.get(method)?.({ callerIdentity: from, payload });
      void this.write('rpcAck', { requestId: id }, [from]);
    }
  }

  private connect() {
    const { server } = this.world;
    this.seat = server.join(this);
    this.sequence = 0;
    for (const { client, sid } of server.others(this.seat)) this.learn(client.identity, sid);
    this.waiting.splice(0).forEach((resume) => resume());
    this.room.emit('reconnected');
  }

  private header(streamId: string, text: string) {
    const contentHeader = { case: 'textHeader', value: {} };
    return { streamId, topic: 't', contentHeader, inlineContent: Buffer.from(text) };
  }

  private call(to: string, method: string) {
    const id = `call-${this.calls.size}`;
    return new Promise((resolve, reject) => {
      this.calls.set(id, (code) => (code ? reject({ code }) : resolve('')));
      this.world.clock.after(ACK_TIMEOUT, () => reject({ code: 1501 }));
      void this.later(() => this.write('rpcRequest', { id, method, version: 1 }, [to]));
    });
  }

  private async write(kind: string, value: object, destinationIdentities: string[] = []) {
    while (!this.seat) await new Promise<void>((resume) => this.waiting.push(resume));
    const fields = {
      value: { case: kind, value },
      destinationIdentities,
      sequence: ++this.sequence,
    };
    this.world.server.send(this.seat, new DataPacket(fields as never).toBinary());
  }

  private later(step: () => unknown) {
    const { clock, random } = this.world;
    return new Promise((resolve) => clock.after(3 * random(), () => resolve(step())));
  }
}
