import { expect } from 'chai';
import { runAgentTests, runPytest, runSimulation } from './plant';
import { AGENT_BUGS, type Bugs, PYTHON_BUGS, SIMULATION_BUGS } from './plantedBugs';

const SUITES: [name: string, run: typeof runSimulation, bugs: Bugs][] = [
  ['the simulation', runSimulation, SIMULATION_BUGS],
  ['the suite for agent links', runAgentTests, AGENT_BUGS],
  ['the Python suite', runPytest, PYTHON_BUGS],
];

for (const [name, run, bugs] of SUITES) {
  describe(name, () => {
    it('passes after an edit that changes nothing', async () => {
      const [[file, text], test] = Object.values(bugs)[0];
      const { hasPassed, output } = await run([file, text, text], test);
      expect(hasPassed, output).to.equal(true);
    });

    for (const [bug, [edit, test, title]] of Object.entries(bugs)) {
      it(`catches ${bug}`, async () => {
        const { output } = await run(edit, test, title);
        // An edit that merely throws or hangs shows nothing about the checks.
        expect(output).to.contain('AssertionError');
      });
    }
  });
}
