import sinon from 'sinon';
import { LINK_TOPIC, readLinkFrame } from '../../../room/link/frame';
import { Clock, seededRandom } from '../../simulation/Clock';
import { Agent } from './Agent';
import { Page } from './Page';
import { Server } from './Server';
import { Inflation } from './content';

function describe({ value: { case: kind, value } }: any) {
  const { topic, payload, streamId, attributes, reason, method } = value;
  if (topic === LINK_TOPIC) return { ...readLinkFrame(payload), link: undefined, piece: undefined };
  return {
    kind,
    streamId,
    reason,
    method,
    name: attributes?.name ?? (payload && `${Buffer.from(payload)}`),
  };
}

/** A call on a virtual clock, which also stands in for the timers that the companion uses. */
export class World {
  readonly clock = new Clock();
  readonly server = new Server(this.clock, (to, packet) => {
    if (process.env.TRACE) this.trace(`${packet.participantIdentity} > ${to}`, describe(packet));
  });
  readonly random: () => number;
  readonly agent: Agent;
  private readonly stubs = sinon.createSandbox();

  constructor(
    readonly reliable,
    seed: number,
    readonly hasWorker: boolean,
  ) {
    const { clock, stubs } = this;
    const setTimer = (run, delay = 0) => {
      let isCancelled = false;
      const stop = clock.after(Math.max(1, delay), () =>
        this.agent.post(() => isCancelled || run(), 'timers'),
      );
      const timer = { cancel: () => (stop(), (isCancelled = true)), unref: () => timer };
      return timer;
    };
    stubs.replace(globalThis, 'setTimeout', setTimer as never);
    stubs.replace(globalThis, 'setImmediate', setTimer as never);
    stubs.replace(globalThis, 'clearTimeout', (timer: any) => timer?.cancel());
    stubs.stub(globalThis, 'performance').value({ now: () => clock.now() });
    stubs.stub(globalThis, 'DecompressionStream').value(Inflation);
    this.random = seededRandom(seed);
    this.agent = new Agent(this);
  }

  open(identity: string) {
    return new Page(this, identity, 5 * 60 ** this.random());
  }

  /** With TRACE=1, prints what happens. */
  trace(event: string, facts?: object) {
    if (process.env.TRACE) console.log(Math.round(this.clock.now()), event, JSON.stringify(facts));
  }

  run(duration: number) {
    return this.clock.run(duration);
  }

  close() {
    this.stubs.restore();
  }
}
