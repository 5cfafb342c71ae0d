import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { ESLint } from 'eslint';
import { ours } from '../package/packages';

const FILES = {
  'core/Rule.ts': '',
  'core/First.ts': "import type { A } from './Second';",
  'core/Second.ts': "export * from './New';",
  'session/Uplink.ts': '',
  'livekit/Hook.ts': "import type { A } from '../RTCEngine';",
  'livekit/Errors.ts': '',
  'DataPacketBuffer.ts': '',
  'RTCEngine.ts': '',
  'core/New.ts': '',
};

const [IMPORT, CYCLE] = ['layers/imports-only', 'layers/no-cycle'];
const [GLOBAL, SYNTAX] = ['no-restricted-globals', 'no-restricted-syntax'];

/** A file of src/room, its code, and the rule that it breaks, if any. */
const CASES = [
  ['core/New.ts', "import './Rule'; import '../DataPacketBuffer';"],
  ['core/New.ts', "import '../session/Uplink';", IMPORT],
  ['core/New.ts', "export type { A } from '../livekit/Errors';", IMPORT],
  ['core/New.ts', "export type A = import('../events').A;", IMPORT],
  ['core/New.ts', "import '@livekit/protocol';", IMPORT],
  ['core/New.ts', 'export type A = Promise<void>;', SYNTAX],
  ['core/New.ts', 'export async function run() {}', SYNTAX],
  ['core/New.ts', 'setTimeout(() => {});', GLOBAL],
  ['core/New.ts', 'Date.now();', GLOBAL],
  ['core/New.ts', "export type { A } from './First';", CYCLE],
  ['DataPacketBuffer.ts', "import './core/Rule';"],
  ['DataPacketBuffer.ts', "import './session/Uplink';", IMPORT],
  ['DataPacketBuffer.ts', 'Promise.resolve();', SYNTAX],
  ['session/New.ts', "import './Uplink'; import '../core/Rule'; await Promise.resolve();"],
  ['session/New.ts', "import '../livekit/Errors';", IMPORT],
  ['session/New.ts', "import '../RTCEngine';", IMPORT],
  ['session/New.ts', "import '../../logger';", IMPORT],
  ['session/New.ts', 'globalThis.setInterval(() => {});', GLOBAL],
  ['session/New.ts', 'performance.now();', GLOBAL],
  ['session/New.ts', 'AbortSignal.timeout(1);', 'no-restricted-properties'],
  ['reconnect/New.ts', "import '../core/Rule';", IMPORT],
  ['reconnect/New.ts', 'Date.now();', GLOBAL],
  ['reconnect/New.ts', 'Promise.resolve();', SYNTAX],
  [
    'livekit/New.ts',
    "import '../events'; import 'events'; import '../session/Uplink'; Date.now();",
  ],
  ['RTCEngine.ts', "import './StockRTCEngine'; import './livekit/Errors';"],
  ['RTCEngine.ts', "import './livekit/Hook';", CYCLE],
  ['Elsewhere.ts', "import './events';", IMPORT],
];

describe('the lint rules', () => {
  let folder: string;
  let eslint: ESLint;

  before(() => {
    folder = realpathSync(mkdtempSync(join(tmpdir(), 'livekit-layers-')));
    for (const [file, text] of Object.entries(FILES)) {
      const path = join(folder, 'src/room', file);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
    }
    eslint = new ESLint({ cwd: folder, overrideConfigFile: ours.path('eslint.config.mjs') });
  });

  after(() => rmSync(folder, { recursive: true }));

  for (const [file, code, ...broken] of CASES) {
    it(`${broken.length > 0 ? 'refuse' : 'allow'} in ${file}: ${code}`, async () => {
      const [{ messages }] = await eslint.lintText(code, { filePath: `src/room/${file}` });
      expect(messages.map(({ ruleId }) => ruleId)).to.deep.equal(broken);
    });
  }
});
