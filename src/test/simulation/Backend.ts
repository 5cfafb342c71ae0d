import { Member } from './Member';
import type { World } from './World';
import { packetOf } from './packet';

/** The app's server, whose `SendData` has no identity, SID or sequence. */
export class Backend extends Member {
  constructor(world: World) {
    super(world, '', 'backend', 0, {});
  }

  publish(destinations: string[] = []) {
    const { server, clock } = this.world;
    const message = this.record(destinations, { released: true, writtenAt: clock.now() });
    if (server.isUp) server.fanOut(packetOf({ id: message.serial, destinations }));
    return message;
  }
}
