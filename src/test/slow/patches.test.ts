import { expect } from 'chai';
import fc from 'fast-check';
import { applyHunks } from '../../../scripts/overlay/patch-files.mjs';
import { regenerate } from '../../../scripts/overlay/regenerate.mjs';
import { Project, UPSTREAM } from './overlay/Project';

const FILE = 'src/room/RTCEngine.ts';
const STAGED = 'staged/src/room/StockRTCEngine.ts';
const patch = (purpose, ...lines) =>
  [purpose, '', `--- a/${FILE}`, `+++ b/${FILE}`, ...lines, ''].join('\n');

const PATCHES = {
  'first.patch': patch('Adds a hook.', '@@ -1,1 +1,2 @@', ' one', '+hook'),
  'second.patch': patch('Shouts.', '@@ -70,2 +70,2 @@', '-five', '+FIVE', ' six'),
};

describe('the overlay', () => {
  let project: Project;

  beforeEach(() => {
    project = new Project({
      [`${UPSTREAM}/${FILE}`]: 'one\ntwo\nsame\nthree\nsame\nfour\nfive\nsix\n',
      [FILE]: 'ours\n',
      'patches/first.patch': PATCHES['first.patch'],
      'patches/second.patch': PATCHES['second.patch'],
    });
    project.run('stage');
  });

  afterEach(() => project.remove());

  describe('staging', () => {
    it("lays patches and our files over upstream's, and notes both versions", () => {
      expect(project.read(STAGED)).to.equal('one\nhook\ntwo\nsame\nthree\nsame\nfour\nFIVE\nsix\n');
      expect(project.read(`staged/${FILE}`)).to.equal('ours\n');
      expect(project.read('staged/package.json')).to.equal('{"version":"1.0.0"}');
      expect(project.read('staged/fork.json')).to.equal('{"version":"1.0.1000"}');
    });

    it('follows changes to src/ and patches/', () => {
      project.write(FILE, 'new\n');
      project.edit('patches/first.patch', '+hook', '+other');
      project.run('stage');
      expect(project.read(`staged/${FILE}`)).to.equal('new\n');
      expect(project.read(STAGED)).to.include('one\nother\n');
    });

    it('refuses a hunk whose old text stands twice', () => {
      project.edit('patches/first.patch', ' one', ' same');
      expect(() => project.run('stage')).to.throw(/first.patch: .* matches 2 places/);
    });

    for (const file of [STAGED, `staged/${FILE}`, 'staged/src/added.ts']) {
      it(`keeps an edit to ${file} until told to discard it`, () => {
        project.write(file, 'edited\n');
        expect(() => project.run('stage')).to.throw(`overwrite your edits to:\n  ${file}\n`);
        expect(project.read(file)).to.equal('edited\n');
        project.run('stage', '--discard');
        expect(project.run('patches')).to.include('no edit');
      });
    }
  });

  describe('npm run patches', () => {
    it('puts an edit into the patch whose lines it touches, and leaves the others alone', () => {
      project.edit(STAGED, 'hook\n', 'hook\nmore\n');
      project.run('patches');
      expect(project.patches()).to.deep.equal({
        ...PATCHES,
        'first.patch': patch('Adds a hook.', '@@ -1,1 +1,3 @@', ' one', '+hook', '+more'),
      });
      project.run('stage');
      expect(project.read(STAGED)).to.include('hook\nmore\n');
    });

    it('asks where any other edit goes, and gives it just the context that makes it unique', () => {
      project.edit(STAGED, 'three\nsame', 'three\nchanged');
      expect(() => project.run('patches')).to.throw(`${STAGED}:6 touches no patch's lines`);
      expect(() => project.run('patches', 'third')).to.throw('needs a purpose');
      expect(project.patches()).to.deep.equal(PATCHES);

      project.run('patches', 'third', 'Tells them apart.');
      expect(project.patches()).to.deep.equal({
        ...PATCHES,
        'third.patch': patch('Tells them apart.', '@@ -5,2 +5,2 @@', ' three', '-same', '+changed'),
      });
    });

    it('deletes a patch that was undone', () => {
      project.edit(STAGED, 'FIVE', 'five');
      project.run('patches');
      expect(project.patches()).to.have.keys('first.patch');
    });

    it('mends a patch that no longer fits', () => {
      project.edit(`${UPSTREAM}/${FILE}`, 'five', 'fifth');
      expect(() => project.run('stage')).to.throw('matches 0 places');
      project.edit(STAGED, 'fifth', 'FIFTH');
      expect(project.run('patches', 'second')).to.include('Dropped: patches/second.patch');
      expect(project.patches()['second.patch']).to.equal(
        patch('Shouts.', '@@ -8,1 +8,1 @@', '-fifth', '+FIFTH'),
      );
    });

    it('does not undo a change made to a patch since staging', () => {
      project.edit('patches/second.patch', '+FIVE', '+5');
      project.edit(STAGED, 'hook', 'other');
      expect(() => project.run('patches')).to.throw('changed after it was staged');
      expect(project.patches()['second.patch']).to.include('+5');
    });

    it('sends an edit to our own file back to src/', () => {
      project.write(`staged/${FILE}`, 'edited\n');
      expect(() => project.run('patches')).to.throw(`Copy it to ${FILE}`);
      project.write(FILE, 'edited\n');
      expect(project.run('patches')).to.include('no edit');
    });
  });
});

describe('regenerated patches', () => {
  it('reproduce any series of edits to a file full of repeated lines', () => {
    const text = fc
      .array(fc.constantFrom('a', 'b', 'c', '}', ''))
      .map((lines) => `${lines.join('\n')}\n`);
    const edits = fc.array(fc.tuple(text, fc.nat(2)), { minLength: 1, maxLength: 5 });
    const reproduce = (original, series) => {
      let hunks = [[], [], []];
      for (const [edited, patchForNew] of series) {
        hunks = regenerate(original, edited, hunks, () => patchForNew);
        const { lines, misfits } = applyHunks(original.split('\n'), hunks.flat());
        expect([lines.join('\n'), misfits]).to.deep.equal([edited, []]);
      }
    };
    fc.assert(fc.property(text, edits, reproduce), { numRuns: 2000 });
  });
});
