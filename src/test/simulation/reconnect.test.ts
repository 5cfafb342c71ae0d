import { expect } from 'chai';
import { Caller, type Network } from './Caller';

const SEEDS = Array.from({ length: 100 }, (_, i) => i + 1);
const MINUTE = 60_000;

/** Runs `check` for each seed, a random time into a call. */
function eachSeed(network: Partial<Network>, check: (caller: Caller) => void, seeds = SEEDS) {
  for (const seed of seeds) {
    const caller = new Caller(seed, network);
    caller.run(10_000 + 5000 * caller.random());
    try {
      check(caller);
    } catch (error) {
      (error as Error).message += ` (seed ${seed})`;
      throw error;
    }
  }
}

describe('noticing a dead path', () => {
  for (const traffic of ['none', 'data', 'media'] as const) {
    it(`takes 2 s after a path switch, and under 4 s in a dead zone, with traffic: ${traffic}`, () => {
      eachSeed({ traffic }, (caller) => {
        caller.switchPath();
        expect(caller.timeUntil('away')).to.be.below(2000);
      });
      eachSeed({ traffic, roundTrip: 200 }, (caller) => {
        caller.network.state = 'deadZone';
        expect(caller.timeUntil('away')).to.be.below(4000);
      });
    });
  }

  it('takes under 10 round trips on a long link', () => {
    eachSeed({ roundTrip: 600 }, (caller) => {
      caller.network.state = 'deadZone';
      expect(caller.timeUntil('away')).to.be.below(6000);
    });
  });

  it('notices signalling alone sooner than the 15 s timeout, and the peer connection alone', () => {
    eachSeed({ traffic: 'media' }, (caller) => {
      caller.isSocketDead = true;
      expect(caller.timeUntil('away')).to.be.below(9000);
    });
    eachSeed({}, (caller) => {
      caller.isTransportDead = true;
      expect(caller.timeUntil('away')).to.be.below(9000);
      expect(caller.findings).to.eql(['transportDead']);
    });
  });

  it('pings at most once a second, and not at all while data or media comes', () => {
    for (const [traffic, most] of [
      ['none', 60],
      ['data', 0],
      ['media', 0],
    ] as const) {
      eachSeed({ traffic }, (caller) => {
        caller.pings = 0;
        caller.run(MINUTE);
        expect(caller.pings).to.be.within(most / 2, most);
        expect(caller.httpProbes).to.eql([]);
      });
    }
  });
});

describe('a link that is only slow', () => {
  const staysUp = (network: Partial<Network>, trouble: (caller: Caller) => void, seeds = SEEDS) =>
    eachSeed(
      network,
      (caller) => {
        trouble(caller);
        caller.run(MINUTE);
        expect(caller.findings).to.eql([]);
      },
      seeds,
    );

  for (const roundTrip of [20, 200, 600]) {
    for (const traffic of ['none', 'media'] as const) {
      it(`is left alone for ten hours at ${roundTrip} ms with 5% loss, with traffic: ${traffic}`, () => {
        staysUp(
          { roundTrip, loss: 0.05, traffic },
          (caller) => caller.run(59 * MINUTE),
          SEEDS.slice(0, 10),
        );
      });
    }
  }

  it('is left alone when its round trip jumps to 2 s', () => {
    staysUp({}, (caller) => (caller.network.roundTrip = 2000));
  });

  it('is left alone when a full uplink delays signalling by 6 s', () => {
    staysUp({ traffic: 'data' }, (caller) => (caller.network.queueing = 6000));
  });

  it('is left alone when the page is blocked, at any moment', () => {
    staysUp({ roundTrip: 200 }, (caller) => {
      for (let i = 0; i < 20; i++) {
        caller.block(10_000 * caller.random());
        caller.run(12_000 * caller.random());
      }
    });
  });

  it('is left alone when timers fire once a second, or once a minute', () => {
    for (const timerStep of [1000, MINUTE]) {
      staysUp({ roundTrip: 600 }, (caller) => {
        caller.timerStep = timerStep;
        caller.run(5 * MINUTE);
      });
    }
  });
});

describe('looking for the server', () => {
  function outage(caller: Caller, state: Network['state'], ms: number) {
    caller.departureTimeout = 5 * MINUTE;
    caller.lose(state);
    caller.run(ms);
    caller.network.state = 'up';
    return caller.timeUntil('back');
  }

  for (const state of ['refusing', 'deadZone'] as const) {
    it(`finds it within 2.5 s for 40 s, and within 10 s later: ${state}`, () => {
      eachSeed({}, (caller) => {
        expect(outage(caller, state, 5000 + 35_000 * caller.random())).to.be.below(2500);
      });
      eachSeed({}, (caller) => {
        expect(outage(caller, state, 45_000 + 240_000 * caller.random())).to.be.below(10_000);
      });
    });
  }

  it('looks about once a second, then less often, and out of step with other clients', () => {
    const tenthLooks = new Set<number>();
    eachSeed({}, (caller) => {
      const start = caller.now;
      outage(caller, 'refusing', 90_000);
      const early = caller.httpProbes.filter((at) => at < start + 45_000).length;
      expect(early).to.be.within(40, 50);
      expect(caller.httpProbes.length - early).to.be.within(12, 20);
      tenthLooks.add(Math.round((caller.httpProbes[9] - start) / 100));
    });
    expect(tenthLooks.size).to.be.above(10);
  });

  it('leaves a server that answers with errors to the back-off', () => {
    eachSeed({}, (caller) => {
      caller.lose('failing');
      caller.run(45_000);
      expect(caller.dials.length).to.be.at.most(15);
      expect(caller.httpProbes.length).to.be.at.most(caller.dials.length + 1);
    });
  });

  it('gives a server that is slow to open a socket the time that it needs', () => {
    eachSeed({ serverDelay: 8000 }, (caller) => {
      caller.lose('up');
      expect(caller.timeUntil('back')).to.be.below(20_000);
      expect(caller.dials.length).to.be.at.most(3);
    });
  });

  it('finds it where HTTP requests are forbidden', () => {
    eachSeed({ forbidsHttpProbes: true }, (caller) => {
      expect(outage(caller, 'refusing', 27_000)).to.be.below(11_000);
    });
  });

  const ENDS = [
    ['refusing', 20, 50],
    ['failing', 20, 50],
    ['deadZone', 20, 200],
    ['refusing', 300, 320],
    ['deadZone', 300, 320],
  ] as const;
  for (const [state, departureTimeout, seconds] of ENDS) {
    it(`gives up after ${seconds} s: ${state}, in a room that waits ${departureTimeout} s`, () => {
      eachSeed({}, (caller) => {
        caller.departureTimeout = departureTimeout * 1000;
        caller.lose(state);
        expect(caller.timeUntil('ended') / 1000).to.be.within(seconds, seconds + 15);
      });
    });
  }

  it('does not count the time in which the page was asleep', () => {
    eachSeed({}, (caller) => {
      caller.lose('deadZone');
      caller.run(MINUTE);
      caller.block(10 * MINUTE);
      expect(caller.timeUntil('ended')).to.be.above(100_000);
    });
  });

  it("keeps to an app's own waits, which only `online` cuts short", () => {
    for (const state of ['refusing', 'deadZone'] as const) {
      eachSeed({}, (caller) => {
        caller.ownDelay = 20_000;
        caller.lose(state);
        caller.run(caller.ownDelay + 9000);
        caller.network.state = 'up';
        expect([caller.dials.length, caller.httpProbes.length]).to.eql([1, 0]);
        caller.online();
        expect(caller.timeUntil('back')).to.be.below(200);
      });
    }
  });
});
