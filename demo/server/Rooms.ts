import { randomUUID } from 'node:crypto';
import { Link } from '../../src/test/bed/Link';
import type { Server } from '../../src/test/bed/Server';
import {
  type Build,
  type LinkAction,
  TARGETS,
  type Target,
  type Ticket,
  type Tickets,
  type Visit,
} from '../api';
import { Agents } from './Agents';

const ROLES = [...TARGETS, 'newcomer'] as const;
type Role = (typeof ROLES)[number];

/** The rooms of one open page, and the links through which their participants connect. */
export class Rooms {
  readonly id = randomUUID();
  agents?: Agents;
  private newcomers = 0;

  /** @param links by role. The two builds share a link, so a fault hits both at the same instant. */
  private constructor(
    private readonly livekit: Server,
    private readonly links: Record<Role, Link>,
  ) {}

  static async open(livekit: Server) {
    const links = ROLES.map(async (role) => [role, await Link.open(livekit.port)]);
    const rooms = new Rooms(livekit, Object.fromEntries(await Promise.all(links)));
    rooms.agents = new Agents(livekit.url, await rooms.tickets('caller', 'agent'));
    return rooms;
  }

  async describe(): Promise<Visit> {
    return {
      id: this.id,
      sender: await this.tickets('sender'),
      receiver: await this.tickets('receiver'),
      caller: await this.tickets('caller'),
    };
  }

  admitNewcomer() {
    return this.tickets('newcomer', `newcomer-${++this.newcomers}`);
  }

  disturb(target: Target, action: LinkAction) {
    const link = this.links[target];
    if (action === 'drop-signalling') link.signal.drop();
    else link[action]();
  }

  close() {
    this.agents?.close();
    Object.values(this.links).forEach((link) => link.close());
  }

  private async tickets(role: Role, identity: string = role): Promise<Tickets> {
    const { url, relayPort } = this.links[role];
    const room = role === 'caller' ? 'call' : 'trial';
    const kind = identity === 'agent' ? identity : undefined;
    const ticket = async (build: Build): Promise<Ticket> => {
      const token = await this.livekit.token(`${build}-${room}-${this.id}`, identity, {}, kind);
      return { identity, url, token, serverPort: this.livekit.port, relayPort };
    };
    return { stock: await ticket('stock'), fork: await ticket('fork') };
  }
}
