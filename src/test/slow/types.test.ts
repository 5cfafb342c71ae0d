import { createRequire } from 'node:module';
import { relative } from 'node:path';
import { expect } from 'chai';
import type TypeScript from 'typescript';
import { App, UPSTREAM, manifest } from './install/App';

const NEWEST: string = manifest.devDependencies.typescript;
const OLD_TYPES = [
  './node_modules/livekit-client/dist/ts4.2',
  './node_modules/livekit-client/dist/core/ts4.2/core',
];
const ENTRIES = ['', '/core', '/e2ee-worker', '/frame-metadata-worker'].map(
  (entry) => `livekit-client${entry}`,
);

const SETUPS = [
  {
    version: NEWEST,
    module: 'esnext',
    moduleResolution: 'bundler',
    imports: [...ENTRIES, './main'],
  },
  { version: NEWEST, module: 'nodenext', moduleResolution: 'nodenext', imports: ENTRIES },
  { version: '5.0.4', module: 'esnext', moduleResolution: 'bundler', imports: ENTRIES },
  { version: '4.8.4', module: 'esnext', moduleResolution: 'node', imports: ['livekit-client'] },
  { version: '4.2.4', module: 'esnext', moduleResolution: 'node', imports: OLD_TYPES },
];
const VERSIONS = [...new Set(SETUPS.map(({ version }) => version))];

/** The distinct type errors in the app and in the SDK's declarations. */
function typeErrors(
  app: App,
  ts: typeof TypeScript,
  { version: _, imports, ...settings }: (typeof SETUPS)[0],
) {
  app.write(
    'check.ts',
    imports.map((name, i) => `export * as entry${i} from '${name}';`).join('\n'),
  );
  const json = {
    ...settings,
    target: 'esnext',
    strict: true,
    skipLibCheck: false,
    types: [],
    esModuleInterop: true,
    jsx: 'react-jsx',
  };
  const { options, errors } = ts.convertCompilerOptionsFromJson(json, app.folder);
  expect(errors).to.deep.equal([]);
  const host = { ...ts.createCompilerHost(options), getCurrentDirectory: () => app.folder };
  const program = ts.createProgram([app.path('check.ts')], options, host);

  const files = program.getSourceFiles().filter(({ fileName }) => {
    const path = relative(app.folder, fileName);
    return path.startsWith('node_modules/livekit-client/') || !path.includes('node_modules');
  });
  expect(files.filter(({ fileName }) => fileName.endsWith('/CoreRoom.d.ts'))).not.to.be.empty;
  const found = files
    .flatMap((file) => [
      ...program.getSyntacticDiagnostics(file),
      ...program.getSemanticDiagnostics(file),
    ])
    .map(({ messageText }) =>
      ts.flattenDiagnosticMessageText(messageText, ' ').replaceAll(app.folder, '.'),
    );
  return [...new Set(found)];
}

describe('the installed declarations, with skipLibCheck off,', function () {
  this.timeout(600_000);
  let fork: App;
  let stock: App;

  before(() => {
    fork = new App();
    fork.addFork('a tarball');
    stock = new App();
    stock.add(
      `livekit-client@${UPSTREAM}`,
      ...VERSIONS.map((version) => `ts-${version}@npm:typescript@${version}`),
    );
  });

  for (const setup of SETUPS) {
    it(`raise no error that upstream's do not in TypeScript ${setup.version}, ${setup.moduleResolution}`, () => {
      const ts = createRequire(stock.path('package.json'))(`ts-${setup.version}`);
      const upstreamErrors = typeErrors(stock, ts, setup);
      if (setup.version === NEWEST) expect(upstreamErrors).to.deep.equal([]);
      const added = typeErrors(fork, ts, setup).filter((error) => !upstreamErrors.includes(error));
      expect(added).to.deep.equal([]);
    });
  }
});
