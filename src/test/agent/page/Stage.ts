import { DataPacket, EncryptedPacketPayload, Encryption_Type } from '@livekit/protocol';
import sinon from 'sinon';
import { Link, NOTHING } from '../../../room/link/Link';
import {
  LINK_TOPIC,
  LinkFlag,
  LinkForm,
  LinkKind,
  readLinkFrame,
  writeGreeting,
  writeLinkFrame,
} from '../../../room/link/frame';
import { readPacket, toReceived } from '../../../room/livekit/codec/incoming';
import { linkCodec } from '../../../room/livekit/codec/link';
import { toContent } from '../../../room/livekit/codec/outgoing';
import { Deduplicator } from '../../../room/session/Deduplicator';
import { Session } from '../../../room/session/Session';
import { SenderStatus, ChannelState, Readiness } from '../../../room/session/ports';
import { Clock } from '../../simulation/Clock';
import { Inflation } from '../world/content';

const LATENCY = 10;
const CONFIG = { maxAge: 60_000, isMaxAgeStrict: false, maxQueuedBytes: 1 << 24, repair: true };

// The values of a `DataPacket`.
export const data = (text) => ({ case: 'user', value: { payload: Buffer.from(text) } });
export const header = (streamId, fields = {}) => ({
  case: 'streamHeader',
  value: { streamId, topic: 't', contentHeader: { case: 'textHeader', value: {} }, ...fields },
});
export const chunk = (streamId, index, content) => ({
  case: 'streamChunk',
  value: { streamId, chunkIndex: BigInt(index), content: Buffer.from(content) },
});
export const trailer = (streamId, reason = '') => ({
  case: 'streamTrailer',
  value: { streamId, reason },
});

export const encode = (value, fields = {}) => new DataPacket({ value, ...fields }).toBinary();

const seal = (encryptedValue) => ({ case: 'encryptedPacket', value: { encryptedValue } });
const unseal = ({ value }) => EncryptedPacketPayload.fromBinary(value.encryptedValue).value;

/** The other end of a link. It acks and repeats frames by itself, and does the rest as it is told. */
export class ScriptedAgent {
  readonly link: Link<any>;
  /** The page's messages on the link, and the frames that came. */
  readonly got: any[] = [];
  readonly frames: any[] = [];
  /** What the page has made of each message. */
  readonly outcomes = new Map<object, string>();
  encrypts = false;
  /** Whether a frame from the page is lost. */
  loses = (_frame) => false;
  onMessage = (_message) => {};
  private cancelTimer = () => {};

  constructor(
    private readonly stage: Stage,
    readonly identity: string,
    readonly sid: string,
    id: number,
  ) {
    this.link = new Link(id, 20, stage.clock.now(), (message, outcome) =>
      this.outcomes.set(message, outcome),
    );
  }

  get asks() {
    return this.got.filter(({ form }) => form === LinkForm.Ask).map(({ size = 0 }) => size);
  }

  greet() {
    const method = writeGreeting({ offer: this.link.id, current: 0 });
    this.plain({ case: 'rpcRequest', value: { id: 'hello', method, version: 1 } });
    return this.stage.run(2000);
  }

  /** Sends outside the link. */
  plain(...values) {
    const { clock, session } = this.stage;
    const from = { participantIdentity: this.identity, participantSid: this.sid };
    for (const value of values) {
      const secret = this.encrypts && new EncryptedPacketPayload({ value }).toBinary();
      const bytes = encode(secret ? seal(secret) : value, from);
      clock.after(LATENCY, () => session.isEnded || session.receive(readPacket(bytes)));
    }
  }

  /** Puts a message on the link, and returns it. */
  send(value, fields = {}) {
    const message = { packet: value ? encode(value) : NOTHING, ...fields };
    this.link.send(message, this.stage.clock.now());
    this.pump();
    return message;
  }

  place(stream, size) {
    return this.send(undefined, { form: LinkForm.Place, stream, size });
  }

  name(stream, value, fields = {}) {
    return this.send(value, { form: LinkForm.Header, stream, ...fields });
  }

  rest(stream, text) {
    return this.send(undefined, { form: LinkForm.Rest, stream, packet: Buffer.from(text) });
  }

  close(stream, size, reason = '') {
    return this.send(trailer('', reason), { form: LinkForm.Trailer, stream, size });
  }

  refuse({ n }) {
    this.link.settle(n, false, this.stage.clock.now());
  }

  write(frame) {
    this.plain({ case: 'user', value: { topic: LINK_TOPIC, payload: writeLinkFrame(frame) } });
  }

  end({ isLeaving = false } = {}) {
    if (isLeaving) this.link.flags |= LinkFlag.Leaving;
    this.write(this.link.control(LinkKind.Close, this.stage.clock.now()));
  }

  receive(value, isEncrypted) {
    if (value.value.topic !== LINK_TOPIC) return;
    const frame = readLinkFrame(value.value.payload);
    if (frame.link !== this.link.id || this.loses(frame)) return;
    this.frames.push({ ...frame, isEncrypted });
    const message = this.link.handle(frame, this.stage.clock.now());
    if (message) {
      this.got.push(message);
      this.onMessage(message);
    }
    this.pump();
  }

  pump() {
    const { link } = this;
    const { clock } = this.stage;
    for (let frame; (frame = link.poll(clock.now()));) this.write(frame);
    this.cancelTimer();
    if (link.wakeAt < Infinity)
      this.cancelTimer = clock.after(link.wakeAt - clock.now(), () => this.pump());
  }
}

/** A page's real session and codec on a virtual clock, with a model of its app. */
export class Stage {
  readonly clock = new Clock();
  readonly session: Session<any>;
  /** What the app has got: a text for data or a request, and a reader for a stream. */
  readonly got: any[] = [];
  /** The failures and gaps that the app was told of. */
  readonly told: any[] = [];
  /** By topic, for those that have no handler. */
  readonly readinessByTopic = new Map([
    ['later', Readiness.Later],
    ['never', Readiness.Never],
  ]);
  encrypts = false;
  private readonly agents: ScriptedAgent[] = [];
  private readonly readers = new Map<string, any>();

  constructor({ canPublish = true } = {}) {
    const { clock } = this;
    const answer = () => new Promise<boolean>((go) => clock.after(2 * LATENCY, () => go(true)));
    let buffered = 0;
    const dependencies = {
      clock,
      linkCodec,
      transport: {
        state: () => ChannelState.Open,
        send: (bytes) => {
          buffered += bytes.length;
          clock.nextTask(() => (buffered = 0));
          this.forward(DataPacket.fromBinary(bytes.slice()));
        },
        bufferedAmount: () => buffered,
        maxPacketSize: () => 64_000,
        sample: async () => ({ roundTrip: 2 * LATENCY }),
        barrier: answer,
        close: answer,
        open: () => {},
        rejoin: () => {},
      },
      cipher: {
        exists: () => this.encrypts,
        isEnabled: () => this.encrypts,
        encrypt: async (secret) => encode(seal(secret)),
        decrypt: async ({ packet, size }) => {
          const opened = Object.assign(packet, { value: unseal(packet.value) });
          return toReceived(opened, NOTHING, size, undefined, Encryption_Type.GCM);
        },
      },
      errors: {
        describe: (failure) => Object.assign(new Error(), failure),
        toRejection: (error) => error,
        tooLarge: (message) => new Error(message),
      },
      app: {
        senderStatus: () => SenderStatus.Known,
        readiness: (packet) => this.readiness(packet),
        preview: () => {},
        deliver: (packet) => this.readiness(packet) === Readiness.Now && this.deliver(packet),
        tell: ({ type, error, identity }: any) => {
          if (type === 'failed') this.told.push({ lacking: error.identities });
          if (type === 'gap') this.told.push({ gap: identity });
        },
      },
      deduplicator: new Deduplicator(),
      random: () => 7,
      log: () => {},
    };
    this.session = new Session(dependencies, { ...CONFIG, drainTimeout: 2000 });
    const join = { identity: 'page', sid: 'PA_page', peers: [], keepsSequence: true };
    this.session.handle({ type: 'joined', isNewRoom: true, returnWindow: 220_000, ...join });
    this.permit(canPublish);
    this.session.handle({ type: 'channelReplaced' });
    this.session.handle({ type: 'signalConnected' });
  }

  permit(canPublish) {
    this.session.handle({ type: 'permitted', canPublish, isHidden: false });
  }

  announce(identity, { sid = `PA_${identity}`, agent = false } = {}) {
    const peer = { identity, sid, agent, active: true, cannotPublish: false };
    this.session.handle({ type: 'announced', peer });
  }

  /** Adds a participant that has yet to greet the page. */
  add(identity = 'agent', { sid = `PA_${identity}`, agent = true } = {}) {
    const added = new ScriptedAgent(this, identity, sid, 100 + this.agents.length);
    this.agents.push(added);
    this.announce(identity, { sid, agent });
    return added;
  }

  async link(identity = 'agent', options = {}) {
    const agent = this.add(identity, options);
    await agent.greet();
    return agent;
  }

  /** One send of the app, to everyone. */
  async publish(...values) {
    const sent = this.session.call({}).run(async (call) => {
      for (const value of values) await call.send(this.toContent(value));
    });
    sent.catch(() => {});
    await this.run(1);
  }

  /** Sends a packet as a stream's writer does, in a call of its own. */
  write(value) {
    return this.session.send(this.toContent(value));
  }

  /** Returns an object that gets the result. */
  flush() {
    const result = {};
    void this.session.flush().then((flushed) => Object.assign(result, flushed));
    return result;
  }

  run(duration = 1000) {
    return this.clock.run(duration);
  }

  toContent(value, destinationIdentities: string[] = []) {
    return toContent(new DataPacket({ value, destinationIdentities }), this.encrypts);
  }

  private forward({ value, destinationIdentities: to }) {
    const isEncrypted = value.case === 'encryptedPacket';
    for (const agent of this.agents) {
      if (!value.case || (to.length && !to.includes(agent.identity))) continue;
      this.clock.after(LATENCY, () =>
        agent.receive(isEncrypted ? unseal(value) : value, isEncrypted),
      );
    }
  }

  /** As upstream, it takes no second stream under an id that is in use. */
  private readiness({ header: first, streamId }) {
    const isOpen = this.readers.has(streamId);
    if (first)
      return isOpen ? Readiness.Never : (this.readinessByTopic.get(first.topic) ?? Readiness.Now);
    return isOpen || streamId === undefined ? Readiness.Now : Readiness.Never;
  }

  /** As upstream's reader, it decodes each chunk by itself. */
  private deliver({ identity, streamId, packet: { value: content } }) {
    const { case: kind, value } = content;
    const reader = this.readers.get(streamId);
    if (kind === 'user') this.got.push(`${Buffer.from(value.payload)}`);
    if (kind === 'rpcRequest') this.got.push(value.method);
    if (kind === 'streamChunk') reader.text += Buffer.from(value.content);
    if (kind === 'streamHeader') {
      const begun = { from: identity, text: '', state: 'open' };
      this.readers.set(streamId, begun);
      this.got.push(begun);
    } else if (kind === 'streamTrailer') {
      reader.state = value.reason ? 'failed' : 'whole';
      this.readers.delete(streamId);
    }
  }
}

/** A stream as the app has it. */
export const read = (text, state = 'whole', from = 'agent') => ({ from, text, state });

/** For a suite's tests, puts decompression on the virtual clock. */
export function inflateInStep() {
  const stubs = sinon.createSandbox();
  before(() => void stubs.stub(globalThis, 'DecompressionStream').value(Inflation));
  after(() => stubs.restore());
}
