// Bundles staged/src (see scripts/stage.mjs) under upstream's file names.
const { babel } = require('@rollup/plugin-babel');
const commonjs = require('@rollup/plugin-commonjs');
const json = require('@rollup/plugin-json');
const { nodeResolve } = require('@rollup/plugin-node-resolve');
const license = require('rollup-plugin-license');
const { dependencies } = require('./package.json');
const { createProgram, minify, stripTypes, trimSdp } = require('./scripts/rollup-plugins.cjs');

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
    extensions: ['.js', '.mjs', '.ts'],
    presets: [
      [
        '@babel/preset-env',
        { targets: browsers, bugfixes: true, include: ['transform-object-rest-spread'] },
      ],
    ],
  });

function onwarn(warning) {
  if (warning.code === 'CIRCULAR_DEPENDENCY' || warning.id?.includes('node_modules')) return;
  throw new Error(warning.message);
}

/** `quick` leaves only the two script-tag files, neither lowered nor minified. */
module.exports = ({ quick = false } = {}) => {
  const program = createProgram();
  const plugins = [
    nodeResolve({ browser: true, preferBuiltins: false, extensions: ['.mjs', '.js', '.ts'] }),
    stripTypes(program),
    trimSdp(),
    commonjs(),
    json(),
    !quick && lowerSyntax(),
  ];

  const bundle = (input, name, moduleFile, scriptFile) => ({
    input: `staged/src/${input}`,
    plugins,
    onwarn,
    output: [
      {
        file: `dist/livekit-client.${scriptFile}`,
        format: 'umd',
        name,
        generatedCode: { preset: 'es2015', symbols: false },
        sourcemap: true,
        plugins: [!quick && minify(program)],
      },
      !quick && { file: `dist/livekit-client.${moduleFile}`, format: 'es', sourcemap: true },
    ].filter(Boolean),
  });

  const main = bundle('index.ts', 'LivekitClient', 'esm.mjs', 'umd.js');
  const worker = (input, name) =>
    bundle(input, `LivekitClient.${name}.worker`, `${name}.worker.mjs`, `${name}.worker.js`);
  const e2eeWorker = worker('e2ee/worker/e2ee.worker.ts', 'e2ee');
  if (quick) return [main, e2eeWorker];

  // The workers bundle nothing that the main entry does not.
  main.plugins = [...plugins, license({ thirdParty: { output: 'dist/THIRD_PARTY_LICENSES' } })];

  // One file per module, so that an app's bundler can drop the extensions it does not install.
  const core = {
    input: 'staged/src/core.ts',
    external: (id) => id in dependencies,
    plugins,
    onwarn,
    output: [
      {
        dir: 'dist/core',
        format: 'es',
        sourcemap: true,
        preserveModules: true,
        preserveModulesRoot: 'staged/src',
        entryFileNames: '[name].mjs',
      },
    ],
  };
  return [main, core, e2eeWorker, worker('frameMetadata/worker/frameMetadata.worker.ts', 'fm')];
};
