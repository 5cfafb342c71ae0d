// Bundles the staged source under upstream's file names. scripts/build.mjs runs it.
const { existsSync, readFileSync } = require('node:fs');
const { resolve } = require('node:path');
const { babel } = require('@rollup/plugin-babel');
const commonjs = require('@rollup/plugin-commonjs');
const inject = require('@rollup/plugin-inject');
const json = require('@rollup/plugin-json');
const { nodeResolve } = require('@rollup/plugin-node-resolve');
const terser = require('@rollup/plugin-terser');
const license = require('rollup-plugin-license');
const { dependencies } = require('./package.json');

/** The browsers of upstream's .browserslistrc. All of them run ES2017. */
const browsers = {
  chrome: '64',
  edge: '79',
  firefox: '58',
  ios: '11.3',
  opera: '52',
  safari: '11.1',
  samsung: '9.2',
};

const lowerSyntax = () =>
  babel({
    babelHelpers: 'bundled',
    babelrc: false,
    configFile: false,
    compact: false,
    assumptions: { noDocumentAll: true, setSpreadProperties: true },
    inputSourceMap: false,
    presets: [
      [
        '@babel/preset-env',
        { targets: browsers, bugfixes: true, include: ['transform-object-rest-spread'] },
      ],
    ],
  });

/** Rollup does not read the maps of its inputs, which here lead back to the TypeScript. */
const readSourceMaps = () => ({
  name: 'read-source-maps',
  load: (id) =>
    !id.includes('node_modules') && existsSync(`${id}.map`)
      ? { code: readFileSync(id, 'utf8'), map: readFileSync(`${id}.map`, 'utf8') }
      : null,
});

function onwarn(warning) {
  if (warning.code === 'CIRCULAR_DEPENDENCY' || warning.id?.includes('node_modules')) return;
  throw new Error(warning.message);
}

/** `compiled` is the folder that holds tsc's output. */
module.exports = ({ compiled }) => {
  const folder = `${compiled}/src`;
  const path = (name) => resolve(folder, `${name}.js`);

  const source = (input) => ({
    input: path(input),
    plugins: [
      nodeResolve({ browser: true, preferBuiltins: false }),
      readSourceMaps(),
      commonjs(),
      json(),
      inject({ 'crypto.randomUUID': [path('room/livekit/platform/random'), 'randomUuid'] }),
      lowerSyntax(),
    ],
    onwarn,
  });

  const bundle = (input, name, moduleFile, scriptFile) => ({
    ...source(input),
    output: [
      {
        file: `dist/livekit-client.${scriptFile}`,
        format: 'umd',
        name,
        generatedCode: { preset: 'es2015', symbols: false },
        sourcemap: true,
        // Inlined, a function used once becomes a closure that every send allocates.
        plugins: [terser({ compress: { reduce_funcs: false, passes: 2 } })],
      },
      { file: `dist/livekit-client.${moduleFile}`, format: 'es', sourcemap: true },
    ],
  });

  const main = bundle('index', 'LivekitClient', 'esm.mjs', 'umd.js');
  const worker = (input, name) =>
    bundle(input, `LivekitClient.${name}.worker`, `${name}.worker.mjs`, `${name}.worker.js`);

  // The workers bundle nothing that the main entry does not.
  main.output[0].plugins.unshift(license({ thirdParty: { output: 'dist/THIRD_PARTY_LICENSES' } }));

  // One file per module, so that an app's bundler can drop the extensions it does not install.
  const core = {
    ...source('core'),
    external: (id) => id in dependencies,
    output: [
      {
        dir: 'dist/core',
        format: 'es',
        sourcemap: true,
        preserveModules: true,
        preserveModulesRoot: folder,
        entryFileNames: '[name].mjs',
      },
    ],
  };
  return [
    main,
    core,
    worker('e2ee/worker/e2ee.worker', 'e2ee'),
    worker('frameMetadata/worker/frameMetadata.worker', 'fm'),
  ];
};
