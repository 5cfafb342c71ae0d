import type { Context } from '../Context';
import type { Peer } from '../peers/Peer';
import type { RoundTrips } from '../peers/RoundTrips';
import { Replies } from '../repair/Replies';
import type { Controls } from '../send/Controls';
import type { Frame } from '../wire/frame';
import type { Arrival, Recipient } from './Arrival';
import { type HeldBytes, Inbox } from './Inbox';

/** One inbox per fork that has been heard. */
export class Inboxes<P extends Arrival> {
  private readonly held: HeldBytes = { total: 0 };

  private readonly byPeer = new Map<Peer, Inbox<P>>();

  /** Those with an Ask out, so that a tick does not visit the whole room. */
  private readonly waiting = new Set<Inbox<P>>();

  constructor(
    private readonly context: Context,
    private readonly controls: Pick<Controls, 'add'>,
    private readonly roundTrips: Pick<RoundTrips, 'asked' | 'patience'>,
    private readonly recipient: Recipient<P>,
  ) {}

  receive(peer: Peer, packet: P, frame: Frame): void {
    const { context } = this;
    let inbox = this.byPeer.get(peer);
    if (inbox?.epoch !== frame.epoch) {
      this.end(peer);
      const replies = new Replies(context, peer, frame.epoch, this.controls, this.roundTrips);
      inbox = new Inbox(context, peer, frame.epoch, replies, this.recipient, this.held);
      this.byPeer.set(peer, inbox);
    }
    inbox.receive(packet, frame);
    if (inbox.isWaiting) this.waiting.add(inbox);
  }

  retry(peer: Peer): void {
    this.byPeer.get(peer)?.retry();
  }

  /** The inbox stays, so that a fork that returns after all is not delivered twice. */
  end(peer: Peer): void {
    this.byPeer.get(peer)?.end();
  }

  disowner(peer: Peer): (() => void) | undefined {
    return this.byPeer.get(peer)?.disowner();
  }

  forget(peer: Peer): void {
    this.end(peer);
    this.byPeer.delete(peer);
  }

  reconnected(): void {
    this.byPeer.forEach((inbox) => inbox.reconnected());
  }

  giveUpAll(): void {
    this.waiting.forEach((inbox) => inbox.giveUp());
    this.waiting.clear();
  }

  tick(): void {
    this.waiting.forEach((inbox) => (inbox.isWaiting ? inbox.tick() : this.waiting.delete(inbox)));
  }
}
