import { execSync } from 'node:child_process';
import { posix } from 'node:path';
import { expect } from 'chai';
import ts from 'typescript';
import { INHERITED_FIELDS, inherit } from '../../../scripts/inherited-fields.mjs';
import { missing, ours, upstream } from './packages';

describe('the manifest', () => {
  for (const field of INHERITED_FIELDS) {
    it(`has upstream's "${field}"`, () => {
      expect(ours.manifest[field]).to.deep.equal(inherit(upstream.manifest, field));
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

  it("include every bundle, source map and declaration of upstream's", () => {
    const wanted = upstream
      .distFiles()
      .filter((file) => !file.endsWith('.d.ts.map') && !file.includes('/test/'));
    expect(wanted).to.include('dist/livekit-client.umd.js');
    expect(missing(wanted, packed)).to.deep.equal([]);
  });

  it('include every target of the manifest', () => {
    const { main, unpkg, module, types, exports, typesVersions } = ours.manifest;
    const leaves = (value) =>
      typeof value === 'string' ? value : Object.values(value).flatMap(leaves);
    const targets = leaves([main, unpkg, module, types, exports, typesVersions]).map(
      posix.normalize,
    );
    expect(targets).to.include('dist/core/ts4.2/core.d.ts');
    expect(missing(targets, packed)).to.deep.equal([]);
  });

  it('include every file that one of them imports', () => {
    const imported = packed
      .filter((file) => /\.(d\.ts|mjs)$/.test(file))
      .flatMap((file) =>
        ts
          .preProcessFile(ours.read(file))
          .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
          .map(({ fileName }) => posix.join(posix.dirname(file), fileName)),
      );
    expect(imported).to.include.members([
      'dist/src/room/RTCEngine',
      'dist/core/room/RTCEngine.mjs',
    ]);
    const forms = (path) => [path, `${path}.d.ts`, posix.join(path, 'index.d.ts')];
    expect(imported.filter((path) => missing(forms(path), packed).length === 3)).to.deep.equal([]);
  });

  it('include the licences, and no source tree, test or declaration map', () => {
    expect(packed.filter((file) => !file.startsWith('dist/'))).to.have.members([
      'CHANGELOG.md',
      'LICENSE',
      'NOTICE',
      'README.md',
      'package.json',
    ]);
    expect(packed).to.include('dist/THIRD_PARTY_LICENSES');
    const needless = /\/test\/|\.test\.|\.editor\.|\.d\.ts\.map$|^dist\/\./;
    expect(packed.filter((file) => needless.test(file))).to.deep.equal([]);
  });
});
