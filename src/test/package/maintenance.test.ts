// The maintainer's commands on this very tree. ../slow/upgrade.test.ts has their cases on a toy one.
import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { agentSource, edited, pythonSource, roomSource } from '../slow/plant';
import { AGENT_BUGS, PYTHON_BUGS, SIMULATION_BUGS } from '../slow/plantedBugs';
import { ours } from './packages';

const node = (...args: string[]) =>
  execFileSync(process.execPath, args, { cwd: ours.path('.'), encoding: 'utf8' });

/** Each is a place that an upgrade may break. */
const MAX_PRIVATE_MEMBERS = 45;

describe("the maintainer's commands", () => {
  it("overlay: counts what we rely on, which includes no more of upstream's private members", () => {
    const [, count] = /private members reached: (\d+)/.exec(node('scripts/overlay.mjs'))!;
    expect(Number(count)).to.be.within(1, MAX_PRIVATE_MEMBERS);
  });

  it('upgrade: shows a change to a member that we rely on', () => {
    const script = `
      import { readSource, upstream } from './scripts/overlay/files.mjs';
      import { diffTargets, findReliance } from './scripts/overlay/reliance.mjs';
      const [before, file] = [readSource(upstream), 'src/room/RTCEngine.ts'];
      const after = new Map(before).set(file, before.get(file).replace('resuming signal', 'NEW'));
      console.log(JSON.stringify(diffTargets(Object.values(findReliance()).flat(), before, after)));`;
    const diffs = JSON.parse(node('--input-type=module', '--eval', script));
    expect(diffs).to.have.length(1);
    expect(diffs[0]).to.include('resumeConnection').and.include('NEW');
  });

  it('patches: leaves the patches alone when nothing was edited', () => {
    expect(node('scripts/patches.mjs')).not.to.include('Updated');
  });
});

// Planting them takes minutes, so only the slow suite would show that one has gone stale.
describe('the planted bugs', () => {
  it('still fit the source', () => {
    for (const [bugs, pathOf] of [
      [SIMULATION_BUGS, roomSource],
      [AGENT_BUGS, agentSource],
      [PYTHON_BUGS, pythonSource],
    ] as const) {
      for (const [[file, from, to]] of Object.values(bugs))
        expect(() => edited(pathOf(file), from, to)).not.to.throw();
    }
  });
});
