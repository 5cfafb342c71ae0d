import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { Project, UPSTREAM } from './overlay/Project';
import { ours } from '../package/packages';

const STOCK = `export class Stock {
  private secret = 'secret 1';
  private opened = 'opened 1';
  handler = () => 'handler 1';
  overridden() {
    return 'overridden 1';
  }
  copied() {
    return 'copied 1';
  }
  steady() {}
  unrelated() {
    return 'unrelated 1';
  }
}
export function helper() {
  return 'helper 1';
}
export const dropped = () => {};
`;

const OURS = `import { Stock } from './Stock';
export class Ours extends Stock {
  override handler = () => this['secret'] + this['secret'] + this['unrelated']();
  override overridden() {
    return '';
  }
  override steady() {}
  /** @mirrors room/Stock.ts Stock.copied */
  own() {}
}
/**
 * @mirrors room/Stock.ts helper
 * @mirrors room/Stock.ts dropped
 */
export class Further extends Ours {
  override own() {}
}
`;

const PATCH = `Opens a field.

--- a/src/room/Stock.ts
+++ b/src/room/Stock.ts
@@ -3,1 +3,1 @@
-  private opened = 'opened 1';
+  protected opened = 'opened 1';
`;

describe('what we rely on in upstream', () => {
  let project: Project;

  beforeEach(() => {
    project = new Project({
      [`${UPSTREAM}/src/room/Stock.ts`]: STOCK,
      'next/package.json': '{ "version": "1.0.1" }',
      'next/src/room/Stock.ts': STOCK.replaceAll(" 1'", " 2'").replace(/.*dropped.*/, ''),
      'src/room/Ours.ts': OURS,
      'patches/open.patch': PATCH,
    });
  });

  afterEach(() => project.remove());

  it('is counted, each member once', () => {
    expect(project.run('overlay')).to.equal(
      'hunks: 1\nprivate members reached: 2\noverrides: 3\nmirrors: 3\n',
    );
  });

  it('cannot be named by a tag that points nowhere', () => {
    project.edit('src/room/Ours.ts', 'Stock.copied', 'Stock.misspelt');
    expect(() => project.run('overlay')).to.throw(/nothing in upstream:\n.* Stock.misspelt\n$/);
  });

  it('is shown by an upgrade wherever it changed, even when a patch no longer fits', () => {
    expect(() => project.run('upgrade', '1.0.1')).to.throw(
      /changed 7 of the 8 .*\+ +return 'overridden 2'.*Mend the patches/s,
    );
    const diff = project.read('upstream-changes.diff');
    for (const name of ['secret', 'opened', 'handler', 'overridden', 'copied', 'helper']) {
      expect(diff).to.match(new RegExp(`^-.*'${name} 1'.*\n\\+.*'${name} 2'`, 'm'));
    }
    expect(diff).to.include('src/room/Stock.ts dropped (gone)');
    expect(diff).not.to.match(/unrelated|steady/);
  });
});

describe('our @mirrors tags', () => {
  it("all name code of upstream's", () => {
    const output = execFileSync(process.execPath, [ours.path('scripts/overlay.mjs'), '--list']);
    expect(String(output)).to.include('src/room/RTCEngine.ts RTCEngine.sendDataPacket');
  });
});
