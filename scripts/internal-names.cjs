// Finds the property names that the minified bundle may shorten.
const ts = require('typescript');

const OURS = /staged\/src\/room\/(delivery\/|reliable\/|DataPacketBuffer|RTCEngine\.ts)/;
/** Our files declare the package's public types too. */
const PUBLIC_TYPE = /^Data(Delivery|Flush|Gap|Stats)/;

function isMember(node) {
  return (
    ts.isClassElement(node) ||
    ts.isTypeElement(node) ||
    ts.isParameterPropertyDeclaration(node, node.parent)
  );
}

function propertyIn(node) {
  if (ts.isBindingElement(node)) return node.propertyName ?? node.name;
  const isProperty =
    ts.isPropertyAccessExpression(node) ||
    ts.isObjectLiteralElement(node) ||
    ts.isClassElement(node);
  return isProperty ? node.name : undefined;
}

/**
 * The members that only our internal classes and interfaces declare. A name is left out if the
 * platform, upstream or a public type declares it too, if another module uses it, or if it
 * stands in a string.
 */
function internalNames(program, modules) {
  const names = new Set();
  const shared = new Set();
  for (const file of program.getSourceFiles()) {
    const visit = (node, isInternal) => {
      if (isMember(node) && node.name) (isInternal ? names : shared).add(node.name.text);
      // A cast describes somebody else's object.
      const isPublic = ts.isAsExpression(node) || PUBLIC_TYPE.test(node.name?.text ?? '');
      ts.forEachChild(node, (child) => visit(child, isInternal && !isPublic));
    };
    visit(file, OURS.test(file.fileName));
  }
  for (const [id, { code }] of Object.entries(modules)) {
    const visit = (node) => {
      if (ts.isStringLiteralLike(node)) shared.add(node.text);
      else if (!OURS.test(id)) shared.add(propertyIn(node)?.text);
      ts.forEachChild(node, visit);
    };
    visit(ts.createSourceFile('module.js', code ?? '', ts.ScriptTarget.Latest));
  }
  return [...names].filter((name) => name && !shared.has(name));
}

module.exports = { internalNames };
