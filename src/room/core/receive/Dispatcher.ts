import type { Context } from '../Context';
import type { Acks } from '../confirm/Acks';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Announcer } from '../repair/Announcer';
import type { Repairer } from '../repair/Repairer';
import type { History } from '../send/History';
import type { Numbering } from '../send/Numbering';
import { type Frame, Kind } from '../wire/frame';
import type { Arrival, Recipient } from './Arrival';
import type { Inboxes } from './Inboxes';
import type { StockGaps } from './StockGaps';

/** Takes each packet from the reliable channel to the rule that it concerns. */
export class Dispatcher<P extends Arrival> {
  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly roundTrips: Pick<RoundTrips, 'answered' | 'interrupted'>,
    private readonly numbering: Pick<Numbering, 'last' | 'framed'>,
    private readonly history: Pick<History, 'accept'>,
    private readonly acks: Pick<Acks, 'note'>,
    private readonly announcer: Pick<Announcer, 'welcome' | 'probe' | 'acked'>,
    private readonly repairer: Pick<Repairer, 'asked'>,
    private readonly inboxes: Pick<Inboxes<P>, 'receive' | 'retry'>,
    private readonly stockGaps: Pick<StockGaps, 'hear' | 'hearFork'>,
    private readonly recipient: Pick<Recipient<P>, 'deliver'>,
  ) {}

  receive(packet: P): void {
    const { context, roster } = this;
    const { identity, sid, frame } = packet;
    if (!frame || !context.config.repair || !roster.isOwnSid(identity, sid)) {
      return this.receiveStock(packet);
    }
    if (frame.to && frame.to !== context.epoch) return;

    const isStranger = roster.find(identity)?.epoch !== frame.epoch;
    const peer = roster.hear(identity, sid, frame.epoch);
    if (frame.kind === Kind.Hello) {
      this.receiveHello(peer, frame);
    } else if (frame.kind === Kind.Ask || frame.kind === Kind.Ack) {
      if (frame.to) this.receiveReply(peer, frame);
    } else {
      if (frame.kind === Kind.Answer || frame.round || (frame.to && frame.kind === Kind.Data))
        this.roundTrips.answered(peer);
      if (frame.n) roster.hearMessage(peer);
      this.inboxes.receive(peer, packet, frame);
      if (frame.kind === Kind.Bye) roster.hearBye(peer);
    }
    if (isStranger) {
      // What was directed to it while we took it for a stock peer has had no tip.
      if (this.numbering.framed.directedTo(peer)) this.announcer.probe(peer);
      context.alarm();
    }
  }

  private receiveStock(packet: P): void {
    const { roster } = this;
    const { identity, sid, sequence, frame, isOnBehalf, ping } = packet;
    // Only forks send pings and answers without a sequence, so those are no sign of a stock page.
    const isOwn = !isOnBehalf && !(ping && !sequence) && roster.isOwnSid(identity, sid);
    const writer = isOwn ? roster.hear(identity, sid, 0) : roster.find(roster.ownerOf(sid) ?? '');
    if (writer && sequence && !writer.epoch) this.stockGaps.hear(writer, packet);
    if (!frame || (frame.kind === Kind.Data && !frame.to)) this.recipient.deliver(packet);
  }

  private receiveHello(peer: Peer, { n, sids }: Frame): void {
    const before = this.roster.hearHello(peer, n);
    if (n <= before) return;
    this.roster.entitle(peer, sids);
    this.stockGaps.hearFork();
    this.roundTrips.interrupted(peer);
    this.announcer.welcome(peer, before === 0);
    this.inboxes.retry(peer);
  }

  private receiveReply(peer: Peer, frame: Frame): void {
    const { numbering } = this;
    if (frame.n > numbering.last) return;
    this.roster.entitle(peer, frame.sids);
    this.roundTrips.answered(peer, frame.kind === Kind.Ack ? frame.n : Infinity);
    const isReceived = this.acks.note(peer, frame);
    this.announcer.acked(peer);
    if (frame.kind === Kind.Ask) this.repairer.asked(peer, frame);
    // What it had to skip proves nothing about the server.
    else if (isReceived) this.history.accept(Math.min(frame.n, numbering.framed.for(peer)));
    this.context.alarm();
  }
}
