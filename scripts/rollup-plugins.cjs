const { readFileSync } = require('node:fs');
const swc = require('@swc/core');
const esbuild = require('esbuild');
const ts = require('typescript');
const { internalNames } = require('./internal-names.cjs');

function createProgram() {
  const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
  const { options, fileNames } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
  // Babel lowers the rest, into less code than TypeScript would.
  const target = ts.ScriptTarget.ES2020;
  return ts.createProgram(fileNames, { ...options, target, noEmit: false, sourceMap: true });
}

/** Strips types and inlines const enums. Checking is tsc's job, which runs alongside. */
function stripTypes(program) {
  return {
    name: 'strip-types',
    transform(_, fileName) {
      if (!fileName.endsWith('.ts')) return null;
      const output = {};
      program.emit(program.getSourceFile(fileName), (name, text) => {
        output[name.endsWith('.map') ? 'map' : 'code'] = text;
      });
      return output;
    },
  };
}

/**
 * webrtc-adapter calls a few of the `sdp` package's functions, but they all hang on one object,
 * which rollup cannot shake. This blanks those that nothing calls, and saves 2.7 kB gzipped.
 */
function trimSdp() {
  const calledIn = (code) => [...code.matchAll(/\bSDPUtils\.(\w+)/g)].map(([, name]) => name);
  return {
    name: 'trim-sdp',
    transform(code, id) {
      if (id !== require.resolve('sdp/sdp.js')) return null;
      const definitions = new Map();
      for (const { expression, start, end } of this.parse(code).body) {
        if (expression?.left?.object?.name !== 'SDPUtils') continue;
        definitions.set(expression.left.property.name, code.slice(start, end));
      }
      const caller = readFileSync(require.resolve('webrtc-adapter/src/js/common_shim.js'), 'utf8');
      const used = new Set(calledIn(caller));
      for (const name of used) calledIn(definitions.get(name)).forEach((next) => used.add(next));

      for (const [name, text] of definitions) {
        if (!used.has(name)) code = code.replace(text, text.replace(/\S/g, ' '));
      }
      return { code, map: null };
    },
  };
}

/** One after the other, swc and oxc give a smaller gzipped file than either does alone. */
const minify = (program) => [
  {
    name: 'shorten-internal-names',
    renderChunk: (code, { modules }) =>
      esbuild.transform(code, {
        mangleProps: new RegExp(`^(${internalNames(program, modules).join('|')})$`),
        minifyIdentifiers: true,
        target: 'es2017',
        sourcemap: true,
      }),
  },
  {
    name: 'swc',
    renderChunk: (code) =>
      swc.minify(code, {
        ecma: 2017,
        // Inlining a function would create it anew at every call.
        compress: { passes: 3, inline: 0, reduce_funcs: false },
        sourceMap: true,
      }),
  },
  {
    name: 'oxc',
    async renderChunk(source, { fileName }) {
      const { minifySync } = await import('oxc-minify');
      const options = { compress: { target: 'es2017' }, sourcemap: true };
      const { code, map, errors } = minifySync(fileName, source, options);
      if (errors.length > 0) this.error(errors[0].message);
      return { code, map };
    },
  },
];

module.exports = { createProgram, minify, stripTypes, trimSdp };
