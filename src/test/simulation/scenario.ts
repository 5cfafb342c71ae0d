import { DataDeliveryErrorReason } from '../../room/core/Failure';
import type { Traits } from './Connection';
import type { Kind, Member, Sent } from './Member';
import { type Settings, World } from './World';
import { checkPromise } from './invariants';
import { Facts } from './invariants/facts';

type Cast = { cast?: Record<string, Kind>; traits?: Traits };

/** A test in a room of alice and bob, who are forks unless `cast` says otherwise. It ends with the invariants. */
export function scenario(
  title: string,
  play: (world: World, ...pages: Awaited<ReturnType<World['gather']>>) => Promise<void>,
  { cast, traits, ...settings }: Partial<Settings> & Cast = {},
) {
  it(title, async () => {
    const world = new World(1, { roundTrips: [20, 20], ...settings });
    const pages = await world.gather({ alice: 'fork', bob: 'fork', ...cast }, traits);
    await world.run(10_000);
    await play(world, ...pages);
    await world.run();
    checkPromise(world);
  });
}

/** These messages never get to `member`, however often they are sent. */
export function censor({ connection: { seat } }: Member, serials: number[]) {
  const push = seat!.downlink.push.bind(seat!.downlink);
  seat!.downlink.push = (packet) => void (serials.includes(packet.id!) || push(packet));
}

export const times = <T>(count: number, make: (i: number) => T) =>
  Array.from({ length: count }, (_, i) => make(i));

export const lastStatus = ({ statuses }: Sent) => statuses.at(-1);

export const states = ({ statuses }: Sent) => [...new Set(statuses.map(({ state }) => state))];

/** What its sender was told: the identities that an `Unconfirmed` names, or another reason. */
export function told({ failures: [failure] }: Sent) {
  if (failure?.reason === DataDeliveryErrorReason.Unconfirmed) return `${failure.identities ?? ''}`;
  return failure && DataDeliveryErrorReason[failure.reason];
}

export const reported = ({ sent }: Member) => sent.filter(told).map(({ serial }) => serial);

/** How often the app of `member` got all of the message, from any try. */
export const copies = (world: World, member: Member, message: Sent) =>
  new Facts(world).wholeAt(member, message).length;
