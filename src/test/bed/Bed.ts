import type { Browser, BrowserContext } from 'playwright-core';
import { Peer, type PeerOptions, type Surroundings } from './Peer';
import { Server, type ServerOptions } from './Server';
import { Site } from './Site';
import { Tabs } from './Tabs';
import { launchChromium } from './launchChromium';

export interface BedOptions extends ServerOptions {
  chromiumArgs?: string[];
}

/** A real server, a real browser, and the peers that meet there. */
export class Bed implements Surroundings {
  readonly peers: Peer[] = [];
  readonly tabs: Tabs;
  private rooms = 0;

  private constructor(
    readonly server: Server,
    readonly browser: Browser,
    /** Holds every peer's page: a context for each would triple the cost of a peer. */
    readonly context: BrowserContext,
    readonly site: Site,
  ) {
    this.tabs = new Tabs(context);
  }

  static async start({ chromiumArgs, ...options }: BedOptions = {}) {
    const server = await Server.start(options);
    try {
      const browser = await launchChromium(chromiumArgs);
      // With a media permission, Chromium gathers loopback candidates and hides none behind mDNS.
      const context = await browser.newContext({ permissions: ['camera', 'microphone'] });
      return new Bed(server, browser, context, await Site.open());
    } catch (error) {
      await server.kill();
      throw error;
    }
  }

  newRoom() {
    return `room-${++this.rooms}`;
  }

  /** A peer that has not connected yet. */
  async open(room: string, identity: string, options: PeerOptions = {}) {
    const peer = await Peer.open(this, room, identity, options);
    this.peers.push(peer);
    return peer;
  }

  /** A connected peer. The others may take 3 s to hear of it: see {@link acquainted}. */
  async join(room: string, identity: string, options?: PeerOptions) {
    const peer = await this.open(room, identity, options);
    await peer.connect();
    return peer;
  }

  async stop() {
    await Promise.all(this.peers.map((peer) => peer.close()));
    this.site.close();
    await Promise.all([this.browser.close(), this.server.kill()]);
  }
}

/** Waits until each peer is connected and lists all the others. */
export async function acquainted(...peers: Peer[]) {
  for (const peer of peers) {
    await peer.until(
      ({ room }, others) =>
        room.state === 'connected' && others.every((other) => room.remoteParticipants.has(other)),
      peers.filter((other) => other !== peer).map((other) => other.identity),
      60_000,
    );
  }
}
