// Rewrites declarations for TypeScript 4.2 to 4.7, which `typesVersions` sends to dist/**/ts4.2.
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';

const { factory } = ts;
const GENERIC_SINCE_5_7 = /^((Big)?(Int|Uint|Float)\d+(Clamped)?Array|ArrayBufferView|DataView)$/;

/** `export { A, type B }` becomes `export { A }` and `export type { B }`. */
function splitExport({ exportClause, moduleSpecifier }) {
  return [false, true].flatMap((typeOnly) => {
    const names = exportClause.elements
      .filter((element) => element.isTypeOnly === typeOnly)
      .map(({ propertyName, name }) => factory.createExportSpecifier(false, propertyName, name));
    if (names.length === 0) return [];
    const clause = factory.createNamedExports(names);
    return factory.createExportDeclaration(undefined, typeOnly, clause, moduleSpecifier);
  });
}

function lower(node) {
  if (ts.isImportSpecifier(node)) {
    return factory.updateImportSpecifier(node, false, node.propertyName, node.name);
  }
  if (ts.isExportDeclaration(node) && node.exportClause?.elements?.some((e) => e.isTypeOnly)) {
    return splitExport(node);
  }
  if (ts.isTypeReferenceNode(node) && GENERIC_SINCE_5_7.test(node.typeName.text ?? '')) {
    return factory.updateTypeReferenceNode(node, node.typeName, undefined);
  }
  if (ts.isTypeParameterDeclaration(node)) {
    const { name, constraint } = node;
    return factory.updateTypeParameterDeclaration(node, undefined, name, constraint, node.default);
  }
  return node;
}

const transformer = (context) =>
  function visit(node) {
    return lower(ts.visitEachChild(node, visit, context));
  };

export function downlevel(from, to) {
  const printer = ts.createPrinter();
  for (const name of readdirSync(from, { recursive: true })) {
    if (!name.endsWith('.d.ts')) continue;
    const text = readFileSync(join(from, name), 'utf8');
    const source = ts.createSourceFile(name, text, ts.ScriptTarget.Latest, true);
    const [lowered] = ts.transform(source, [transformer]).transformed;
    mkdirSync(dirname(join(to, name)), { recursive: true });
    writeFileSync(join(to, name), printer.printFile(lowered));
  }
}
