// A page that speaks the link's protocol, and does nothing else unless a test tells it to.
import { DataPacket } from '@livekit/protocol';
import { type Delivered, Link, NOTHING } from '../../room/link/Link';
import { writeBeat } from '../../room/link/beat';
import {
  LINK_TOPIC,
  LinkFlag,
  LinkForm,
  readLinkFrame,
  writeLinkFrame,
} from '../../room/link/frame';
import type { Room } from './Call';

const now = () => performance.now();

export class Page {
  link!: Link<any>;
  isOnline = true;
  /** The bytes per millisecond that reach it. The server queues the rest. */
  rate = Infinity;
  latency = 0;
  /** What its app makes of each message. Unless it is taken, it waits or is refused. */
  outcome = 'taken';
  messages: Delivered[] = [];
  /** The `DataPacket`s among those. */
  got: any[] = [];
  /** By name: whether the agent's app got the message. */
  outcomes: Record<string, boolean> = {};
  spokeAt = -Infinity;
  private busyUntil = 0;

  constructor(
    private readonly room: Room,
    readonly identity: string,
  ) {
    room.pages.set(identity, this);
    room.list(identity);
    setInterval(() => this.pump(), 50);
    setInterval(() => this.beat(), 400);
  }

  get isWatched() {
    return !!(this.link?.peerFlags & LinkFlag.Watches);
  }

  /** The payloads and chunks that it got. */
  get contents(): Buffer[] {
    return this.got
      .map(({ value: { value } }) => value.payload ?? value.content ?? value.inlineContent)
      .filter(Boolean)
      .map((bytes) => Buffer.from(bytes));
  }

  get texts() {
    return this.contents.map(String);
  }

  get forms() {
    return this.messages.map(({ form = LinkForm.Packet }) => form);
  }

  of(form: LinkForm) {
    return this.messages.filter((message) => message.form === form);
  }

  greet({ offer, current }) {
    if (!this.isOnline) return;
    const settled = ({ name }, outcome) => {
      if (name && outcome !== 'waiting') this.outcomes[name] = outcome === 'taken';
    };
    if (![offer, current].includes(this.link?.id)) this.link = new Link(offer, 20, now(), settled);
    this.link.resync(now());
    this.pump();
  }

  hear(bytes: Uint8Array) {
    this.busyUntil = Math.max(this.busyUntil, now()) + bytes.length / this.rate;
    const delay = this.busyUntil + this.latency - now();
    if (delay) setTimeout(() => this.handle(bytes), delay);
    else this.handle(bytes);
  }

  send(kind: string, value: object, more = {}) {
    const packet = new DataPacket({ value: { case: kind, value } as never }).toBinary();
    this.tell({ packet, ...more });
  }

  tell(message: object) {
    this.link.send({ packet: NOTHING, ...message }, now());
    this.pump();
  }

  /** Names a data packet that it has sent plainly. */
  name(text: string) {
    this.send('user', { payload: Buffer.from(text) }, { form: LinkForm.Copy, name: text });
  }

  /** The header of a text stream, which is all of it if there is a `text`. */
  text(topic: string, streamId: string, text?: string, more = {}, fields = {}) {
    const contentHeader = { case: 'textHeader', value: {} };
    const inlineContent = text === undefined ? undefined : Buffer.from(text);
    const header = { streamId, topic, contentHeader, inlineContent, ...fields };
    this.send('streamHeader', header, { name: streamId, ...more });
  }

  /** Answers the last request. */
  answer() {
    const request = this.got.findLast(({ value }) => value.value.topic === 'lk.rpc_request');
    const id = request.value.value.attributes['lk.rpc_request_id'];
    this.send('rpcResponse', { requestId: id, value: { case: 'payload', value: 'done' } });
  }

  pump() {
    for (let frame; (frame = this.link?.poll(now()));) {
      if (this.isOnline && this.room.pages.get(this.identity) === this)
        this.room.data(this.identity, writeLinkFrame(frame), LINK_TOPIC);
    }
  }

  private beat() {
    if (!this.isWatched || !this.isOnline || this.room.pages.get(this.identity) !== this) return;
    const beat = { link: this.link.id, sentAt: now(), pace: 400, quietFor: now() - this.spokeAt };
    this.room.beat(this.identity, writeBeat(beat));
  }

  private handle(bytes: Uint8Array) {
    const frame = readLinkFrame(bytes);
    if (!this.isOnline || frame.link !== this.link?.id) return;
    const message = this.link.handle(frame, now());
    queueMicrotask(() => this.pump());
    if (!message) return;
    this.messages.push(message);
    if (message.packet.length && message.form !== LinkForm.Rest)
      this.got.push(DataPacket.fromBinary(message.packet));
    if (this.outcome === 'waiting') this.link.hold(message.n);
    if (this.outcome === 'refused') this.link.settle(message.n, false, now());
  }
}
