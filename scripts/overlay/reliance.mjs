// Finds what our source relies on inside upstream's, and shows how that changed between releases.
import { join, relative, sep } from 'node:path';
import { createTwoFilesPatch } from 'diff';
import ts from 'typescript';
import { root } from '../setup.mjs';
import { readOurSource, readSource, staged, stagedName, upstream, upstreamName } from './files.mjs';

function descendants(node, found = []) {
  found.push(node);
  ts.forEachChild(node, (child) => void descendants(child, found));
  return found;
}

const membersOf = (declaration) =>
  declaration.members.flatMap((member) =>
    ts.isConstructorDeclaration(member)
      ? [member, ...member.parameters.filter((p) => ts.isParameterPropertyDeclaration(p, member))]
      : member,
  );

const nameOf = (node) => (ts.isConstructorDeclaration(node) ? 'constructor' : node.name?.text);

const parse = (file, text) => ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true);

function privateMembers(file, text) {
  return descendants(parse(file, text))
    .filter(ts.isClassLike)
    .flatMap((owner) =>
      membersOf(owner)
        .filter((member) => ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Private)
        .map((member) => `${file} ${nameOf(owner)}.${nameOf(member)}`),
    );
}

function openedByPatches() {
  const patched = readSource(staged);
  return [...readSource(upstream)].flatMap(([file, original]) => {
    const text = patched.get(stagedName(file));
    if (text === original) return [];
    const stillPrivate = privateMembers(file, text);
    return privateMembers(file, original).filter((member) => !stillPrivate.includes(member));
  });
}

function stagedProgram() {
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
  const { options, fileNames } = ts.parseJsonConfigFileContent(config, ts.sys, root);
  return ts.createProgram(fileNames, options);
}

/**
 * The members that we override, the private ones that a patch opens or that we reach as `x['name']`,
 * and what `@mirrors` tags name, each as `src/room/File.ts Class.member`. Reads the staged tree.
 */
export function findReliance() {
  const ours = readOurSource();
  const program = stagedProgram();
  const checker = program.getTypeChecker();
  const [overridden, reached, mirrored] = [new Set(), new Set(openedByPatches()), new Set()];

  function add(set, member) {
    if (!member) return;
    const file = relative(staged, member.getSourceFile().fileName).replaceAll(sep, '/');
    if (ours.has(file) || !file.startsWith('src/')) return;
    const owner = ts.findAncestor(member, ts.isClassLike);
    if (owner) set.add(`${upstreamName(file)} ${nameOf(owner)}.${nameOf(member)}`);
  }

  for (const [file, text] of ours) {
    // The agent's companion is a program of its own, and uses nothing of upstream's.
    if (file.startsWith('src/agent/')) continue;
    for (const node of descendants(program.getSourceFile(join(staged, file)))) {
      if (ts.isClassLike(node)) {
        const type = checker.getDeclaredTypeOfSymbol(checker.getTypeAtLocation(node).symbol);
        const [base] = checker.getBaseTypes(type);
        for (const member of base ? membersOf(node) : []) {
          const isStatic = ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Static;
          const owner = isStatic ? checker.getTypeOfSymbol(base.symbol) : base;
          add(overridden, owner.getProperty(member.name?.text ?? '')?.valueDeclaration);
        }
      } else if (
        ts.isElementAccessExpression(node) &&
        ts.isStringLiteralLike(node.argumentExpression)
      ) {
        const owner = checker.getTypeAtLocation(node.expression).getNonNullableType();
        const member = owner.getProperty(node.argumentExpression.text)?.valueDeclaration;
        const hidden = ts.ModifierFlags.NonPublicAccessibilityModifier;
        if (member && ts.getCombinedModifierFlags(member) & hidden) add(reached, member);
      }
    }
    for (const [, path, name] of text.matchAll(/@mirrors[ \t]+(\S+)[ \t]*([\w$.]*)/g)) {
      mirrored.add(`${upstreamName(`src/${path}`)} ${name}`);
    }
  }
  const sorted = (set) => [...set].sort();
  return { overridden: sorted(overridden), reached: sorted(reached), mirrored: sorted(mirrored) };
}

/** The code of `src/File.ts Class.member` or `src/File.ts name` in a source tree, or ''. */
export function codeOf(target, source) {
  const [file, name] = target.split(' ');
  const [outer, member] = name.split('.');
  const parsed = parse(file, source.get(file) ?? '');
  const canBeNamed = (node) =>
    ts.isClassLike(node) || ts.isFunctionDeclaration(node) || ts.isVariableDeclaration(node);
  const named = descendants(parsed).filter((node) => canBeNamed(node) && nameOf(node) === outer);
  const nodes = member
    ? named
        .filter(ts.isClassLike)
        .flatMap(membersOf)
        .filter((node) => nameOf(node) === member)
    : named;
  return nodes.map((node) => `${node.getFullText().replace(/^\n+/, '')}\n`).join('');
}

/** A unified diff for each target whose code differs between two of upstream's source trees. */
export function diffTargets(targets, before, after) {
  return [...new Set(targets)].sort().flatMap((target) => {
    const [old, current] = [codeOf(target, before), codeOf(target, after)];
    if (old === current) return [];
    return createTwoFilesPatch(target, current ? target : `${target} (gone)`, old, current);
  });
}
