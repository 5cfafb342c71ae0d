// ESLint rules for the imports of src/. Published plugins pass over type imports in a cycle, and
// over imports of upstream's files, which are not in src/.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';

const importsIn = (text) => ts.preProcessFile(text, true, true).importedFiles;

/** The file of ours that an import names. Nothing for a package or a file of upstream's. */
function ourFile(importer, specifier) {
  if (!specifier.startsWith('.')) return undefined;
  const path = resolve(dirname(importer), specifier.replace(/\.[jt]s$/, ''));
  return [`${path}.ts`, join(path, 'index.ts')].find(existsSync);
}

/** Makes a rule of a function that is given each import's file, and returns what is wrong with it. */
const importRule = (findProblem) => ({
  meta: { schema: { type: 'array', items: { type: 'string' } } },
  create: (context) => ({
    Program() {
      const { sourceCode, filename, cwd } = context;
      const nameOf = (path) => relative(cwd, path).replaceAll(sep, '/');
      for (const { fileName: specifier, pos } of importsIn(sourceCode.text)) {
        const problem = findProblem(ourFile(filename, specifier), context, nameOf);
        if (!problem) continue;
        context.report({
          loc: sourceCode.getLocFromIndex(pos),
          message: `'${specifier}' ${problem}`,
        });
      }
    },
  }),
});

/** The chain of imports that leads from one file to another, if any does. */
function chain(from, to, seen = new Set()) {
  if (from === to) return [to];
  if (!from || seen.has(from)) return undefined;
  seen.add(from);
  for (const { fileName } of importsIn(readFileSync(from, 'utf8'))) {
    const rest = chain(ourFile(from, fileName), to, seen);
    if (rest) return [from, ...rest];
  }
}

export default {
  rules: {
    /** The options are the paths under which a file's imports must lie. */
    'imports-only': importRule((file, { options }, nameOf) => {
      if (file && options.some((allowed) => nameOf(file).startsWith(allowed))) return undefined;
      return `is not among our files in ${options.join(', ')}`;
    }),
    'no-cycle': importRule((file, { filename }, nameOf) => {
      const cycle = chain(file, filename);
      return cycle && `leads back here: ${cycle.map(nameOf).join(' > ')}`;
    }),
  },
};
