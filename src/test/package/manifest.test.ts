import { execSync } from 'node:child_process';
import { posix } from 'node:path';
import { expect } from 'chai';
import { INHERITED_FIELDS } from '../../../scripts/inherited-fields.mjs';
import { missing, ours, upstream } from './packages';

describe('the manifest', () => {
  for (const field of INHERITED_FIELDS) {
    it(`has upstream's "${field}"`, () => {
      expect(ours.manifest[field]).to.deep.equal(upstream.manifest[field]);
    });
  }

  it("has upstream's major and minor version, and a plain patch number from 1000", () => {
    const [major, minor] = upstream.manifest.version.split('.');
    expect(ours.manifest.version).to.match(new RegExp(`^${major}\\.${minor}\\.[1-9]\\d{3,}$`));
  });

  it('has a changelog entry for its version', () => {
    expect(ours.read('CHANGELOG.md')).to.include(`\n## ${ours.manifest.version}\n`);
  });
});

describe('the published files', () => {
  let packed: string[];

  before(function () {
    this.timeout(180_000);
    const report = execSync('npm pack --dry-run --json --ignore-scripts', {
      cwd: ours.path('.'),
      encoding: 'utf8',
    });
    packed = JSON.parse(report)[0].files.map(({ path }: { path: string }) => path);
  });

  it("include every file of upstream's dist/", () => {
    const wanted = upstream.distFiles();
    expect(wanted).to.include('dist/livekit-client.umd.js');
    expect(missing(wanted, packed)).to.deep.equal([]);
  });

  it('include the licences and no test', () => {
    expect(packed).to.include.members(['LICENSE', 'NOTICE', 'dist/THIRD_PARTY_LICENSES']);
    expect(packed.filter((file) => file.includes('.test.'))).to.deep.equal([]);
  });

  it('include the source that each declaration map points to', () => {
    const sources = packed
      .filter((file) => file.endsWith('.d.ts.map'))
      .map((file) => posix.join(posix.dirname(file), JSON.parse(ours.read(file)).sources[0]));
    expect(sources).to.include('staged/src/room/RTCEngine.ts');
    expect(missing(sources, packed)).to.deep.equal([]);
  });
});
