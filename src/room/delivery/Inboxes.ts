import { type HeldBytes, Inbox } from './Inbox';
import type { Peer } from './Peer';
import type { Frame } from './frame';
import type { Context, Message } from './types';

/** One inbox per fork that has been heard. */
export class Inboxes<P> {
  readonly held: HeldBytes = { total: 0 };

  private readonly byPeer = new Map<Peer, Inbox<P>>();

  /** Those with an Ask out, so that a tick does not visit the whole room. */
  private readonly waiting = new Set<Inbox<P>>();

  constructor(private readonly context: Context<Message, P>) {}

  receive(peer: Peer, frame: Frame, packet: P, size: number): void {
    let inbox = this.byPeer.get(peer);
    if (inbox?.stream !== frame.stream) {
      this.end(peer);
      inbox = new Inbox(this.context, peer, frame.stream, this.held);
      this.byPeer.set(peer, inbox);
    }
    inbox.receive(frame, packet, size);
    if (inbox.isWaiting) this.waiting.add(inbox);
  }

  retry(peer: Peer): void {
    this.byPeer.get(peer)?.retry();
  }

  /** The inbox stays, so that a fork that returns after all is not delivered twice. */
  end(peer: Peer): void {
    const inbox = this.byPeer.get(peer);
    if (inbox) {
      inbox.end();
      this.waiting.delete(inbox);
    }
  }

  forget(peer: Peer): void {
    this.end(peer);
    this.byPeer.delete(peer);
  }

  reconnected(): void {
    this.byPeer.forEach((inbox, peer) => inbox.reconnected(peer.stream === inbox.stream));
  }

  giveUpAll(): void {
    this.waiting.forEach((inbox) => inbox.giveUp());
    this.waiting.clear();
  }

  tick(): void {
    this.waiting.forEach((inbox) => (inbox.isWaiting ? inbox.tick() : this.waiting.delete(inbox)));
  }
}
