import { expect } from 'chai';
import { runEdited } from './plant';
import { BUGS } from './plantedBugs';

describe('the simulation', () => {
  it('passes after an edit that changes nothing', async () => {
    const edit = 'export class Delivery';
    const { hasPassed, output } = await runEdited(['core/Delivery', edit, edit], ['accepted']);
    expect(hasPassed, output).to.equal(true);
  });

  for (const [bug, [edit, file, title]] of Object.entries(BUGS)) {
    it(`catches ${bug}`, async () => {
      const { output } = await runEdited(edit, [file], title);
      // An edit that merely throws or hangs shows nothing about the checks.
      expect(output).to.contain('AssertionError');
    });
  }
});
