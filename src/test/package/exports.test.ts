import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import ts from 'typescript';
import { type Package, missing, ours, upstream } from './packages';

/** What plain Node finds in a module, as `name: typeof value`. */
function runtimeExports(path: string) {
  const script = `
    const loaded = await import(process.argv[1]);
    const entries = Object.entries(loaded.default ?? loaded);
    console.log(JSON.stringify(entries.map(([name, value]) => name + ': ' + typeof value)));`;
  const args = ['--input-type=module', '--eval', script, pathToFileURL(path).href];
  return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8' }));
}

/** Each exported name, and each of its members that is not private, as `Name.member`. */
function declaredNames(path: string) {
  const program = ts.createProgram([path], { strict: true, types: [] });
  const checker = program.getTypeChecker();
  const isPrivate = ({ valueDeclaration }: ts.Symbol) =>
    valueDeclaration && ts.getCombinedModifierFlags(valueDeclaration) & ts.ModifierFlags.Private;

  const entry = checker.getSymbolAtLocation(program.getSourceFile(path)!)!;
  return checker.getExportsOfModule(entry).flatMap((exported) => {
    const isAlias = exported.flags & ts.SymbolFlags.Alias;
    const symbol = isAlias ? checker.getAliasedSymbol(exported) : exported;
    const members = [checker.getDeclaredTypeOfSymbol(symbol), checker.getTypeOfSymbol(symbol)]
      .flatMap((type) => type.getProperties())
      .filter((member) => !isPrivate(member))
      .map((member) => `${exported.name}.${checker.symbolToString(member)}`);
    return [exported.name, ...members];
  });
}

function expectAllOfUpstream(list: (from: Package) => string[], example: string) {
  const wanted = list(upstream);
  expect(wanted).to.include(example);
  expect(missing(wanted, list(ours))).to.deep.equal([]);
}

describe('the exports', function () {
  this.timeout(120_000);

  for (const file of ['livekit-client.umd.js', 'livekit-client.esm.mjs', 'core/core.mjs']) {
    it(`of ${file} include all of upstream's`, () => {
      expectAllOfUpstream(({ path }) => runtimeExports(path(`dist/${file}`)), 'RoomEvent: object');
    });
  }

  for (const file of [
    'src/index.d.ts',
    'ts4.2/index.d.ts',
    'core/types/src/core.d.ts',
    'core/ts4.2/core.d.ts',
  ]) {
    it(`declared in ${file} include all of upstream's, with their members`, () => {
      expectAllOfUpstream(({ path }) => declaredNames(path(`dist/${file}`)), 'CoreRoom.connect');
    });
  }
});
