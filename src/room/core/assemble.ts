import type { Context } from './Context';
import { Absentees } from './confirm/Absentees';
import { Acceptance } from './confirm/Acceptance';
import { Acks } from './confirm/Acks';
import { Doubts } from './confirm/Doubts';
import { Flushes } from './confirm/Flushes';
import { Ledger } from './confirm/Ledger';
import { Pinger } from './confirm/Pinger';
import { Presumption } from './confirm/Presumption';
import { Tickets } from './confirm/Tickets';
import { Roster } from './peers/Roster';
import { RoundTrips } from './peers/RoundTrips';
import type { Arrival, Recipient } from './receive/Arrival';
import { Dispatcher } from './receive/Dispatcher';
import { Inboxes } from './receive/Inboxes';
import { StockGaps } from './receive/StockGaps';
import { Announcer } from './repair/Announcer';
import { Repairer } from './repair/Repairer';
import { Channel, type ChannelPort } from './send/Channel';
import { Controls } from './send/Controls';
import { History } from './send/History';
import { Numbering } from './send/Numbering';
import { SendQueue } from './send/SendQueue';
import { Transmitter, type TransmitterPort } from './send/Transmitter';

export interface PartsPort<P>
  extends ChannelPort, Recipient<P>, Pick<TransmitterPort, 'backlogFailed' | 'barrier' | 'rejoin'> {
  /** A numbered packet went to the channel. */
  written(): void;
  /**
   * What this sender left unfinished stays so. `hasDeparted`: it is not in the room either.
   * `disown` is to be called if that breaks a stream, whose rest it may yet send.
   */
  ended(identity: string, hasDeparted: boolean, disown?: () => void): void;
  /** A fork that we awaited is back under this SID, and the server has yet to say so. */
  returned(identity: string, sid: string): void;
}

export interface Parts<P extends Arrival> {
  readonly roster: Roster;
  readonly roundTrips: RoundTrips;
  readonly channel: Channel;
  readonly queue: SendQueue;
  readonly numbering: Numbering;
  readonly history: History;
  readonly controls: Controls;
  readonly transmitter: Transmitter;
  readonly announcer: Announcer;
  readonly repairer: Repairer;
  readonly presumption: Presumption;
  readonly pinger: Pinger;
  readonly doubts: Doubts;
  readonly absentees: Absentees;
  readonly ledger: Ledger;
  readonly flushes: Flushes;
  readonly tickets: Tickets;
  readonly inboxes: Inboxes<P>;
  readonly stockGaps: StockGaps;
  readonly dispatcher: Dispatcher<P>;
}

/** Makes the parts of one `Delivery`. Each constructor names the members of others that it may use. */
export function assemble<P extends Arrival>(context: Context, host: PartsPort<P>): Parts<P> {
  const numbering = new Numbering(context.epoch);
  const roundTrips = new RoundTrips(context);
  const roster: Roster = new Roster(context, roundTrips, {
    lastAddressed: (peer) => numbering.lastAddressed(peer),
    interrupted: (peer) => host.ended(peer.identity, false),
    returned: (peer, sid) => host.returned(peer.identity, sid),
    ended: (peer) => {
      inboxes.end(peer);
      repairer.cancel(peer);
      host.ended(peer.identity, !peer.present, inboxes.disowner(peer));
      context.alarm();
    },
    stockLeft: (peer) => ledger.stockLeft(peer),
    forgotten: (peer) => [numbering, inboxes, announcer].forEach((part) => part.forget(peer)),
  });

  const channel = new Channel(host);
  const queue = new SendQueue(context);
  const history = new History(context, channel);
  const controls = new Controls(context, channel);

  const acks = new Acks(context, roundTrips);
  const announcer = new Announcer(context, numbering, roster, roundTrips, acks, controls);
  const repairer = new Repairer(context, channel, history, numbering, acks, roundTrips);

  const pinger = new Pinger(context, roster, roundTrips, history, numbering, announcer, controls);
  const acceptance = new Acceptance(context, history, roundTrips, host.barrier);
  const doubts = new Doubts(context, queue, history, acks, announcer);
  const absentees = new Absentees(context, roster, queue, doubts);
  const ledger = new Ledger(queue, history, numbering, roster, roundTrips, acks, announcer, doubts);
  const flushes = new Flushes(
    context,
    queue,
    numbering,
    roster,
    acks,
    acceptance,
    announcer,
    doubts,
  );
  const tickets = new Tickets(context, roster, acks, acceptance, announcer, doubts);

  const transmitter = new Transmitter(context, channel, queue, history, numbering, {
    ...host,
    audienceOf: (destinations) => [...new Set(destinations)].map((each) => roster.get(each)),
    written: (packet) => {
      acks.written(packet);
      tickets.written(packet);
      announcer.written(packet);
      pinger.written(packet);
      absentees.written(packet);
      host.written();
      if (!flushes.isEmpty) context.alarm();
    },
  });

  const inboxes = new Inboxes(context, controls, roundTrips, host);
  const stockGaps = new StockGaps(context, pinger, host);
  // prettier-ignore
  const dispatcher = new Dispatcher(
    context, roster, roundTrips, numbering, history, acks, announcer, repairer, inboxes, stockGaps, host,
  );
  // prettier-ignore
  return {
    roster, roundTrips, channel, queue, numbering, history, controls, transmitter, announcer, repairer,
    presumption: new Presumption(), pinger, doubts, absentees, ledger, flushes, tickets, inboxes,
    stockGaps, dispatcher,
  };
}
