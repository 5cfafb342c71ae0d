import { randomUUID } from 'node:crypto';
import { Link } from '../../src/test/bed/Link';
import type { Server } from '../../src/test/bed/Server';
import type { Build, End, LinkAction, Ticket, Tickets, Visit } from '../api';

/** The two rooms of one open page, and the links through which their participants connect. */
export class Rooms {
  readonly id = randomUUID();
  /** By role. The two builds share a link, so a fault hits both at the same instant. */
  private readonly links: Record<End | 'newcomer', Link>;
  private newcomers = 0;

  private constructor(
    private readonly livekit: Server,
    [sender, receiver, newcomer]: Link[],
  ) {
    this.links = { sender, receiver, newcomer };
  }

  static async open(livekit: Server) {
    const link = () => Link.open(livekit.port);
    return new Rooms(livekit, await Promise.all([link(), link(), link()]));
  }

  async describe(): Promise<Visit> {
    return {
      id: this.id,
      sender: await this.tickets('sender', this.links.sender),
      receiver: await this.tickets('receiver', this.links.receiver),
    };
  }

  admitNewcomer() {
    return this.tickets(`newcomer-${++this.newcomers}`, this.links.newcomer);
  }

  disturb(end: End, action: LinkAction) {
    const link = this.links[end];
    if (action === 'drop-signalling') link.signal.drop();
    else link[action]();
  }

  close() {
    Object.values(this.links).forEach((link) => link.close());
  }

  private async tickets(identity: string, { url, relayPort }: Link): Promise<Tickets> {
    const ticket = async (build: Build): Promise<Ticket> => {
      const token = await this.livekit.token(`${build}-${this.id}`, identity);
      return { identity, url, token, serverPort: this.livekit.port, relayPort };
    };
    return { stock: await ticket('stock'), fork: await ticket('fork') };
  }
}
