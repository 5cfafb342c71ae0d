import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';
import layers from './scripts/eslint-layers.mjs';

const CORE = ['src/room/core/', 'src/room/DataPacketBuffer.ts'];
const RECONNECT = ['src/room/reconnect/'];
const LINK = ['src/room/link/'];
const SESSION = ['src/room/session/', ...LINK];
const LIVEKIT = ['src/room/livekit/', 'src/room/RTCEngine.ts', 'src/agent/'];
const filesOf = (paths) => paths.map((path) => path.replace(/\/$/, '/**/*.ts'));

const forbid = (message, names) => names.map((name) => ({ name, message }));
const TIME = forbid('Time comes from the caller, so that the simulation can run this.', [
  ...['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'setImmediate'],
  ...['requestAnimationFrame', 'requestIdleCallback', 'MessageChannel', 'Date', 'performance'],
  ...['globalThis', 'window', 'self', 'global'],
]);
const SYNCHRONOUS = 'The core is synchronous. Promises belong to the session.';

export default defineConfig(
  globalIgnores(['**/dist/', 'staged/', '**/.venv/']),
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: {
      eqeqeq: ['error', 'smart'],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', ignoreRestSiblings: true },
      ],
    },
  },
  {
    files: ['**/*.{js,cjs}'],
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/test/**'],
    plugins: { layers },
    rules: { 'layers/no-cycle': 'error', 'layers/imports-only': ['error', 'src/'] },
  },
  { files: filesOf(LIVEKIT), rules: { 'layers/imports-only': 'off' } },
  {
    files: filesOf([...SESSION, ...CORE, ...RECONNECT]),
    rules: {
      'layers/imports-only': ['error', ...SESSION, ...CORE],
      'no-restricted-globals': ['error', ...TIME],
      'no-restricted-properties': ['error', { object: 'AbortSignal', property: 'timeout' }],
    },
  },
  {
    files: filesOf([...CORE, ...RECONNECT]),
    rules: {
      'layers/imports-only': ['error', ...CORE],
      'no-restricted-globals': ['error', ...TIME, ...forbid(SYNCHRONOUS, ['queueMicrotask'])],
      'no-restricted-syntax': [
        'error',
        {
          selector: 'Identifier[name=/^Promise(Like)?$/], [async=true], AwaitExpression',
          message: SYNCHRONOUS,
        },
      ],
    },
  },
  { files: filesOf(RECONNECT), rules: { 'layers/imports-only': ['error', ...RECONNECT] } },
  {
    files: ['src/test/**'],
    rules: {
      // Chai asserts with bare properties, and tests reach into what is private.
      '@typescript-eslint/no-unused-expressions': 'off',
      '@typescript-eslint/no-explicit-any': 'off',
    },
  },
);
