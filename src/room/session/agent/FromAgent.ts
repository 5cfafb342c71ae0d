import { Role } from '../../core/Message';
import { trim } from '../../core/bounded';
import { PACKET_OVERHEAD } from '../../core/limits';
import { Copies, type Copy, NAME_WAIT, PROBE_WAIT, dataKey, streamKey } from '../../link/Copies';
import { type Delivered, type Link, MAX_LINK_BACKLOG, NOTHING } from '../../link/Link';
import { LinkForm } from '../../link/frame';
import type { Clock, Incoming, LinkCodec } from '../ports';
import { Order, type Slot } from './Order';
import { PlainStream, type StreamReceiver } from './PlainStream';

/** The most open streams that are tracked for one agent. */
export const MAX_STREAMS = 10_000;
/** The most `Progress` and `Trailer` messages about one stream that may wait for its bytes. */
const MAX_OPEN_CLAIMS = 1000;
const PROBE_AGAIN = 1000;

export interface FromAgentPort<P extends Incoming> {
  readonly codec: LinkCodec<P>;
  /** Every open plain stream, by id. */
  readonly plainStreams: Map<string, PlainStream<P>>;
  /** Whether the server vouches that the sender is an agent, which may speak for others. */
  isAgent(): boolean;
  /** Whether the app would refuse a stream with this header, whatever handlers it registers. */
  isRefused(header: P): boolean;
  deliver(packet: P): void;
  /** The link has something to write. */
  flushSoon(): void;
}

/** A stream whose body comes outside the link, and whose header the link has named. */
interface Named<P extends Incoming> {
  readonly stream: PlainStream<P>;
  /** The `Progress` and `Trailer` messages whose bytes the app has yet to get. */
  readonly claims: Delivered[];
  trailer?: P;
  isAsked: boolean;
}

const keyOf = ({ data, header, streamId }: Incoming): string =>
  data ? dataKey(data.payload, data.topic) : streamKey(streamId!, header!.timestamp);

/**
 * The receive side of the link to one agent. The agent's data can come over the link, as ordinary
 * ("plain") packets, or both. A plain packet is held until a link message "names" it, which gives
 * it its position in the order. The app gets one copy of everything, in the link's order.
 */
export class FromAgent<P extends Incoming> {
  /** Whether the link has brought a frame. */
  hasHeard = false;

  private readonly copies = new Copies<P | PlainStream<P>>();

  private readonly heldStreams = new WeakMap<PlainStream<P>, Copy<P | PlainStream<P>>>();

  private readonly order = new Order<P>((packet) => this.port.deliver(packet));

  /**
   * The positions reserved for streams that the link has yet to name, by the agent's stream number.
   */
  private readonly places = new Map<number, Slot<P>>();

  private readonly named = new Map<number, Named<P>>();

  /** The streams that only the link brings, by id, each with the packet of its header. */
  private readonly linkOnly = new Map<string, P>();

  /** The plain streams that the app is reading, by id. */
  private readonly open = new Map<string, PlainStream<P>>();

  /** The open streams that cannot continue unless the link names them, and when each stalled. */
  private readonly stalled = new Map<PlainStream<P>, number>();

  private probedAt = -Infinity;

  private isEnding = false;

  /**
   * Set from a plain stream's header until the next frame. The agent's SDK sends streams and frames
   * by separate ways, so that frame may be older than the stream, and says nothing about it.
   */
  private mayHaveOvertaken = false;

  constructor(
    private readonly link: Link,
    private readonly clock: Clock,
    private readonly port: FromAgentPort<P>,
  ) {}

  /** Returns false for a packet that has nothing to do with the link. */
  takePlain(packet: P): boolean {
    const { port, copies } = this;
    const { data, header, streamId, size } = packet;
    const now = this.clock.now();
    if (packet.chunk) this.link.hearPlain(now);
    port.flushSoon();
    if (!data && !header) return streamId !== undefined && this.takePart(packet);
    const stream = header && new PlainStream(packet, port.codec);
    if (stream && packet.role === Role.Header)
      trim(port.plainStreams.set(stream.id, stream), MAX_STREAMS);
    this.mayHaveOvertaken ||= !!stream;
    const copy = copies.hold(keyOf(packet), stream ?? packet, size + PACKET_OVERHEAD, now);
    if (!copy) stream?.discard();
    else if (stream) this.heldStreams.set(stream, copy);
    if (stream) this.fillPlaces();
    return true;
  }

  /** Takes the message that a frame completes, if any. Throws if that is malformed. */
  takeFrame(message: Delivered | undefined, carrier: P): void {
    const { link, copies } = this;
    this.hasHeard = true;
    const isCopy = message?.form === LinkForm.Copy;
    const packet = message && this.unwrap(message, carrier);
    const isDelivered = isCopy && this.claimCopy(packet!);
    if (message && message.form! > LinkForm.Copy) this.takeStreamMessage(message, packet, carrier);
    this.fillPlaces();
    const isOvertaken = this.mayHaveOvertaken && copies.heldSince < Infinity;
    this.mayHaveOvertaken = false;
    if (link.isCaughtUp && !this.places.size && isOvertaken) {
      link.probe(this.clock.now());
    } else if (link.isCaughtUp && !this.places.size) {
      copies.releaseAll().forEach((item) => this.deliverUnnamed(item));
      for (const stream of this.stalled.keys()) stream.cutOff();
    }
    if (!packet || message.form! > LinkForm.Copy || isDelivered) return;
    if (packet.header) this.open.get(packet.streamId!)?.cutOff();
    if (packet.role === Role.Header) trim(this.linkOnly.set(packet.streamId!, packet), MAX_STREAMS);
    if (packet.role === Role.Trailer) this.linkOnly.delete(packet.streamId!);
    this.ackWhenSettled(message, packet);
    this.order.put(packet);
  }

  /**
   * Delivers the plain packets that the link has not named in time. Returns when to call it next.
   */
  tick(now: number): number {
    const { link, copies, hasHeard } = this;
    // Until its first frame, the agent may not have begun the link.
    const wait = hasHeard ? NAME_WAIT : 0;
    // While link messages may be missing, plain packets wait for them with no timeout.
    const isLinkBehind = hasHeard && (link.isBehind || link.isSuspended || !link.isCaughtUp);
    copies
      .release(isLinkBehind ? -Infinity : now - wait)
      .forEach((item) => this.deliverUnnamed(item));
    const { heldSince } = copies;
    const [stalledSince = Infinity] = this.stalled.values();
    const probeAt = this.probe(Math.min(heldSince, stalledSince), now);
    return Math.min(probeAt, isLinkBehind ? Infinity : heldSince + wait);
  }

  /**
   * After our rejoin, stops using the plain packets of open streams, since some may have been lost.
   */
  interrupt(): void {
    this.open.forEach((stream) => stream.break());
  }

  /**
   * Tracks a plain stream that the app is reading. `review` is given for a named stream, and runs
   * at each change of it.
   */
  follow(stream: PlainStream<P>, review?: () => void): void {
    const { stalled } = this;
    const receiver: StreamReceiver<P> = {
      emit: (packet) => this.order.put(packet),
      changed: () => {
        if (stream.isDone && this.open.get(stream.id) === stream) this.open.delete(stream.id);
        if (review || !stream.isStalled) stalled.delete(stream);
        else if (!stalled.has(stream)) stalled.set(stream, this.clock.now());
        review?.();
      },
    };
    stream.receiver = receiver;
    if (!stream.isDone) trim(this.open.set(stream.id, stream), MAX_STREAMS);
  }

  /**
   * Delivers what is held, and ends the open streams. Held packets that fail `isOwn` are returned
   * instead, since they may come from another agent with the same identity.
   */
  end(isOwn: (packet: P) => boolean): P[] {
    const { codec, plainStreams } = this.port;
    const others: P[] = [];
    this.isEnding = true;
    this.places.forEach((place) => this.order.fill(place));
    for (const item of this.copies.releaseAll()) {
      const packets = item instanceof PlainStream ? [item.first, ...item.held!] : [item];
      if (isOwn(packets[0])) {
        this.deliverUnnamed(item);
      } else {
        packets.forEach((packet) => others.push(packet));
        if (item instanceof PlainStream) plainStreams.delete(item.id);
      }
    }
    // A sender's departure ends the streams under its own identity, but not those that it sent on
    // behalf of another participant. So all are ended here.
    this.linkOnly.forEach((header) => this.follow(new PlainStream(header, codec)));
    for (const stream of this.open.values()) {
      stream.cutOff();
      if (plainStreams.get(stream.id) === stream) plainStreams.delete(stream.id);
    }
    return others;
  }

  /**
   * Probes the agent for link messages that would name what we hold, and returns when to probe
   * next. Probes repeat, because an agent that answered "busy" sends nothing more if its send then
   * fails.
   */
  private probe(waitingSince: number, now: number): number {
    const { probedAt } = this;
    const at = waitingSince < probedAt ? probedAt + PROBE_AGAIN : waitingSince + PROBE_WAIT;
    if (now < at) return at;
    this.probedAt = now;
    this.link.probe(now);
    return now + PROBE_AGAIN;
  }

  private takePart(packet: P): boolean {
    const { plainStreams } = this.port;
    const stream = plainStreams.get(packet.streamId!);
    // Older SDKs send each trailer to everyone, also for a stream that only the link brings us.
    if (!stream) return this.linkOnly.has(packet.streamId!);
    if (packet.role === Role.Trailer) plainStreams.delete(stream.id);
    if (stream.held) this.copies.grow(this.heldStreams.get(stream)!, packet.size + PACKET_OVERHEAD);
    else if (!stream.receiver) this.follow(stream);
    stream.push(packet);
    return true;
  }

  private unwrap(message: Delivered, carrier: P): P | undefined {
    const { form, packet } = message;
    if (form === LinkForm.Rest || !packet.length) return undefined;
    return this.port.codec.unwrap(message, carrier, this.port.isAgent());
  }

  /** Returns whether the app has got the plain copy already. */
  private claimCopy(packet: P): boolean {
    const copy = this.copies.claim(keyOf(packet));
    // The SDK keeps data in order, so a data packet that has not come by now is lost.
    if (!copy && packet.header) this.copies.expect(keyOf(packet), this.clock.now());
    else if (copy?.item instanceof PlainStream && !copy.isDelivered) copy.item.discard();
    return !!copy?.isDelivered;
  }

  private takeStreamMessage(message: Delivered, packet: P | undefined, carrier: P): void {
    const { form, stream: number = 0, size = 0 } = message;
    const place = this.places.get(number);
    const named = this.named.get(number);
    const isHeader = form === LinkForm.Header || form === LinkForm.EarlierHeader;
    if (form === LinkForm.Place) return this.keepPlace(number, size);
    this.places.delete(number);
    if (isHeader && packet?.header && !named) {
      this.takeHeader(message, packet, place);
    } else if (isHeader || !named) {
      this.link.settle(message.n, false, this.clock.now());
    } else if (form === LinkForm.Rest) {
      const { stream, isAsked } = named;
      // The app assumes that a stream's body is encrypted if its header was, so the two must match.
      if (carrier.encryptionType !== stream.first.encryptionType) stream.cutOff();
      else if (isAsked && stream.canResume) stream.append(message.packet);
    } else {
      this.link.hold(message.n);
      named.trailer = packet ?? named.trailer;
      if (named.claims.push(message) > MAX_OPEN_CLAIMS) named.stream.cutOff();
      this.review(number);
    }
    this.order.fill(place);
  }

  private keepPlace(number: number, size: number): void {
    const { places } = this;
    if (places.size < MAX_STREAMS && !places.has(number)) places.set(number, this.order.keep(size));
  }

  /**
   * Starts plain streams in their reserved positions. The link names a large stream only once the
   * agent's SDK has sent all of it, and the app should not wait for that. The agent sends streams
   * of equal size one at a time, so unless we have missed something, a plain stream belongs in the
   * first position reserved for its size.
   */
  private fillPlaces(): void {
    if (!this.order.isBlocked || !this.link.isCaughtUp || this.link.isBehind) return;
    const bySize = new Map<number | undefined, Copy<P | PlainStream<P>>>();
    for (const copy of this.copies.streams().reverse())
      if (!copy.isDelivered) bySize.set((copy.item as PlainStream<P>).header.size, copy);
    for (const place of bySize.size ? this.places.values() : []) {
      const copy = place.keptFor !== undefined && bySize.get(place.keptFor);
      if (!copy) continue;
      bySize.delete(place.keptFor);
      this.begin(this.copies.deliver(copy) as PlainStream<P>, true, place);
    }
  }

  private takeHeader(message: Delivered, header: P, place?: Slot<P>): void {
    const { port, copies } = this;
    const { form, stream: number = 0, until } = message;
    const copy = copies.claim(until ? this.keyWithoutId(header, until) : keyOf(header));
    let stream = (copy?.item as PlainStream<P>) ?? port.plainStreams.get(header.streamId!);
    if (copy && !copy.isDelivered) {
      this.begin(stream, true, place);
    } else if (!copy && form === LinkForm.Header) {
      stream = new PlainStream(header, port.codec);
      stream.isBroken = true;
      trim(port.plainStreams.set(stream.id, stream), MAX_STREAMS);
      copies.expect(keyOf(header), this.clock.now());
      this.begin(stream, true, place);
    }
    // We joined after the stream's header was sent, or the link has named the stream already.
    if (!stream || stream.onSettled) return this.link.settle(message.n, false, this.clock.now());
    this.ackWhenSettled(message, stream);
    if (stream.isTaken !== undefined) stream.onSettled!(stream.isTaken);
    stream.isNamed = true;
    trim(this.named.set(number, { stream, claims: [], isAsked: false }), MAX_STREAMS);
    this.follow(stream, () => this.review(number));
    stream.receiver!.changed();
  }

  /**
   * Finds the plain copy of a stream whose id the agent's SDK chose without telling the companion.
   * It is matched by topic, size and the time span in which it was sent.
   */
  private keyWithoutId({ header }: P, until: number): string {
    const copy = this.copies.streams().find(({ item }) => {
      const { topic, size, timestamp } = (item as PlainStream<P>).header;
      const isInTime = timestamp >= header!.timestamp && timestamp <= until;
      return isInTime && topic === header!.topic && size === header!.size;
    });
    return copy?.key ?? '';
  }

  /** Confirms what the app has got of a named stream, and asks for the rest if the plain copy has failed. */
  private review(number: number): void {
    const named = this.named.get(number);
    if (!named) return;
    const { link, port } = this;
    const { stream, claims, trailer } = named;
    const now = this.clock.now();
    const isComplete =
      trailer && stream.size >= (claims[claims.length - 1]?.size ?? 0) && stream.canResume;
    if (!stream.isDone && (trailer?.isAbort || isComplete))
      return stream.end(port.codec.withStreamId(trailer!, stream.id));
    while (claims.length && (stream.isDone || (claims[0].size ?? 0) <= stream.size)) {
      link.settle(claims.shift()!.n, !stream.isCutOff, now);
      port.flushSoon();
    }
    if (stream.isDone && trailer) this.named.delete(number);
    // Plain chunks are sent before the link message that counts them, so any missing now are lost.
    const isShort = claims.length > 0 && !stream.isInflating;
    if (stream.isDone || named.isAsked || !(stream.isBroken || isShort)) return;
    named.isAsked = true;
    if (!stream.canResume) return stream.cutOff();
    stream.break();
    link.send({ form: LinkForm.Ask, stream: number, size: stream.size, packet: NOTHING }, now);
    port.flushSoon();
  }

  private ackWhenSettled({ n }: Delivered, item: P | PlainStream<P>): void {
    const { link, port } = this;
    link.hold(n);
    item.onSettled = (isTaken) => {
      link.settle(n, isTaken, this.clock.now());
      port.flushSoon();
    };
  }

  /** Delivers a plain packet or stream that the link has not named. */
  private deliverUnnamed(item: P | PlainStream<P>): void {
    if (item instanceof PlainStream) this.begin(item, false);
    else this.order.put(item);
  }

  private begin(stream: PlainStream<P>, isNamed: boolean, place?: Slot<P>): void {
    const { first, header } = stream;
    const isKept = (header.size ?? Infinity) <= MAX_LINK_BACKLOG;
    stream.isNamed = isNamed;
    // An unnamed stream may still be named, and then needs its bytes counted for a repair. But
    // decompression takes time, which a link that is ending does not have.
    if (!this.isEnding && isKept && header.isCompressed && !this.port.isRefused(first))
      stream.inflateHere();
    // The app knows a stream by its id, so an earlier one with this id must end first.
    const earlier = this.open.get(stream.id);
    earlier?.cutOff();
    if (earlier) this.order.fill(place);
    this.order.fill(place, first);
    this.follow(stream);
    stream.open();
  }
}
