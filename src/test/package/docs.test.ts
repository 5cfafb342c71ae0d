import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import ts from 'typescript';
import { ours } from './packages';

const PAGES = [
  'README.md',
  ...readdirSync(ours.path('docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** What a snippet may take for granted. */
const GIVEN = `
  declare const room: import('livekit-client').Room;
  declare const bytes: Uint8Array<ArrayBuffer>;
  declare const url: string, token: string;`;

function compileErrors(snippets: Map<string, string>) {
  const files = new Map([...snippets, [ours.path('given.d.ts'), GIVEN]]);
  const options: ts.CompilerOptions = {
    strict: true,
    skipLibCheck: true,
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.Preserve,
    moduleDetection: ts.ModuleDetectionKind.Force,
    types: [],
    paths: { 'livekit-client': [ours.path(ours.manifest.types)] },
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => files.get(path) ?? ts.sys.readFile(path);
  return ts
    .getPreEmitDiagnostics(ts.createProgram([...files.keys()], options, host))
    .map((error) => ts.formatDiagnostic(error, host));
}

const anchorsOf = (page: string) =>
  [...ours.read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

describe('the docs', () => {
  it('hold only TypeScript that compiles against the built package', () => {
    const snippets = PAGES.flatMap((page) =>
      [...ours.read(page).matchAll(/^```ts\n(.*?)^```/gms)].map(
        ([, code], i) => [ours.path(`${page}.${i}.ts`), code] as const,
      ),
    );
    expect(snippets.filter(([path]) => path.includes('recipes'))).to.have.length(4);
    expect(compileErrors(new Map(snippets))).to.eql([]);
  });

  it('link only to pages and headings that exist', () => {
    const broken = PAGES.flatMap((page) =>
      [...ours.read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
        .filter(([, file, anchor]) => {
          const target = file ? join(dirname(page), file) : page;
          return !existsSync(ours.path(target)) || (anchor && !anchorsOf(target).includes(anchor));
        })
        .map(([link]) => `${page}: ${link}`),
    );
    expect(broken).to.eql([]);
  });
});
