import type { ServerResponse } from 'node:http';
import type { Server } from '../../src/test/bed/Server';
import { LINK_ACTIONS, SPEECH_ACTIONS, TARGETS } from '../api';
import { Refusal } from './Refusal';
import { Rooms } from './Rooms';

/** The endpoints behind the page's buttons. */
export class Controls {
  private readonly visits = new Map<string, Rooms>();
  private restarting?: Promise<void>;

  constructor(private readonly livekit: Server) {}

  async handle({ pathname, searchParams }: URL, response: ServerResponse) {
    switch (pathname) {
      case '/visit':
        return this.openVisit(response);
      case '/newcomer':
        return response.end(JSON.stringify(await this.roomsOf(searchParams).admitNewcomer()));
      case '/link':
        this.roomsOf(searchParams).disturb(
          oneOf(TARGETS, searchParams, 'target'),
          oneOf(LINK_ACTIONS, searchParams, 'action'),
        );
        return response.end();
      case '/speech':
        this.roomsOf(searchParams).agents?.order(oneOf(SPEECH_ACTIONS, searchParams, 'action'));
        return response.end();
      case '/restart':
        this.restarting ??= this.livekit.restart().finally(() => (this.restarting = undefined));
        await this.restarting;
        return response.end();
      default:
        throw new Refusal(404, `There is no control at ${pathname}.`);
    }
  }

  /** Answers with a line for the visit, then one for each report. The visit ends with the response. */
  private async openVisit(response: ServerResponse) {
    const left = new Promise((resolve) => response.once('close', resolve));
    const rooms = await Rooms.open(this.livekit);
    this.visits.set(rooms.id, rooms);
    const writeLine = (value: object) => response.write(`${JSON.stringify(value)}\n`);
    writeLine(await rooms.describe());
    rooms.agents?.onReport(writeLine);
    await left;
    this.visits.delete(rooms.id);
    rooms.close();
  }

  private roomsOf(query: URLSearchParams) {
    const rooms = this.visits.get(query.get('visit') ?? '');
    if (!rooms) throw new Refusal(404, 'There is no such visit. Reload the page.');
    return rooms;
  }
}

function oneOf<T extends string>(choices: readonly T[], query: URLSearchParams, name: string) {
  const choice = choices.find((candidate) => candidate === query.get(name));
  if (!choice) throw new Refusal(400, `"${name}" must be one of: ${choices.join(', ')}.`);
  return choice;
}
