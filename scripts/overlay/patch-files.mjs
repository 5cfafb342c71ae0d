// Reads, applies and writes patches/*.patch: a purpose, then a unified diff.
import { readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parsePatch } from 'diff';
import { root } from '../setup.mjs';

const folder = join(root, 'patches');

/** In the order in which they apply. `files` maps upstream's name for a file to its hunks. */
export function readPatches() {
  const names = readdirSync(folder).filter((name) => name.endsWith('.patch'));
  return names.sort().map((name) => {
    const text = readFileSync(join(folder, name), 'utf8');
    const files = new Map();
    for (const { newFileName, hunks } of parsePatch(text)) {
      const file = newFileName.replace(/^b\//, '');
      files.set(file, [...(files.get(file) ?? []), ...hunks]);
    }
    return { name, purpose: text.split(/^--- /m)[0].trim(), files };
  });
}

/** Deletes a patch that has no hunk left. */
export function writePatch({ name, purpose, files }) {
  const range = (start, count) => `${count === 0 ? start - 1 : start},${count}`;
  const format = ({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`,
    ...lines,
  ];
  const diff = [...files]
    .filter(([, hunks]) => hunks.length > 0)
    .flatMap(([file, hunks]) => [`--- a/${file}`, `+++ b/${file}`, ...hunks.flatMap(format)]);
  if (diff.length === 0) rmSync(join(folder, name), { force: true });
  else writeFileSync(join(folder, name), [purpose, '', ...diff, ''].join('\n'));
}

/** Each index at which `wanted` stands in `lines`. */
export const placesOf = (wanted, lines) =>
  [...lines.keys(), lines.length].filter((start) =>
    wanted.every((line, i) => lines[start + i] === line),
  );

/** Line numbers are ignored: a hunk fits only where its old text stands exactly once. */
export function applyHunks(original, hunks) {
  const lines = [...original];
  const misfits = [];
  for (const hunk of hunks) {
    const side = (omitted) =>
      hunk.lines.filter((line) => !line.startsWith(omitted)).map((line) => line.slice(1));
    const places = placesOf(side('+'), lines);
    if (places.length === 1) lines.splice(places[0], side('+').length, ...side('-'));
    else misfits.push(`the hunk at line ${hunk.oldStart} matches ${places.length} places`);
  }
  return { lines, misfits };
}
