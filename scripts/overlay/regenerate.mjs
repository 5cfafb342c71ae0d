// Shares out the edits to one of upstream's files among the patches, and cuts their hunks anew.
import { isDeepStrictEqual } from 'node:util';
import { diffArrays } from 'diff';
import { applyHunks, placesOf } from './patch-files.mjs';

/** Each run of lines that differs, with its index in `before`. */
function changesBetween(before, after) {
  const changes = [];
  let index = 0;
  let change;
  for (const { added, removed, value } of diffArrays(before, after)) {
    if (!added && !removed) change = undefined;
    else if (!change) changes.push((change = { index, removed: [], added: [] }));
    change?.[added ? 'added' : 'removed'].push(...value);
    if (!added) index += value.length;
  }
  return changes;
}

/** Every line that the file ever had, with the index of the patch that added and that removed it. */
class History {
  constructor(lines) {
    this.entries = lines.map((text) => ({ text, addedBy: -1, removedBy: Infinity }));
  }

  linesAfter(patch) {
    return this.entries
      .filter(({ addedBy, removedBy }) => addedBy <= patch && patch < removedBy)
      .map(({ text }) => text);
  }

  /** `choosePatch` is given the patch whose lines a change replaces or touches, if there is one. */
  changeTo(lines, choosePatch) {
    const present = this.entries.filter(({ removedBy }) => removedBy === Infinity);
    const position = (i) => (i < present.length ? this.entries.indexOf(present[i]) : Infinity);
    const texts = present.map(({ text }) => text);
    for (const { index, removed, added } of changesBetween(texts, lines)) {
      const end = index + removed.length;
      const replaced = present.slice(index, end);
      const around = this.entries.slice(Math.max(0, position(index - 1)), position(end) + 1);
      const neighbour = [...replaced, ...around]
        .flatMap(({ addedBy, removedBy }) => [removedBy, addedBy])
        .find((patch) => patch >= 0 && patch < Infinity);
      const patch = choosePatch(neighbour, index + 1);
      // A line that a later patch added is then never present at all.
      for (const entry of replaced) entry.removedBy = patch;
      const entries = added.map((text) => ({ text, addedBy: patch, removedBy: Infinity }));
      this.entries.splice(position(end), 0, ...entries);
    }
  }
}

/** The fewest lines before and after `count` lines at `start` that make them unique. */
function leastContext(lines, start, count) {
  for (let total = 0; ; total += 1) {
    for (let above = Math.min(total, start); above >= 0; above -= 1) {
      const end = start + count + total - above;
      if (end <= lines.length && placesOf(lines.slice(start - above, end), lines).length === 1) {
        return [lines.slice(start - above, start), lines.slice(start + count, end)];
      }
    }
  }
}

function cutHunks(before, after) {
  const lines = [...before];
  const marked = (mark, texts) => texts.map((text) => mark + text);
  return changesBetween(before, after).map(({ index, removed, added }) => {
    const start = index + lines.length - before.length;
    const [above, below] = leastContext(lines, start, removed.length);
    lines.splice(start, removed.length, ...added);
    return {
      oldStart: index - above.length + 1,
      oldLines: above.length + removed.length + below.length,
      newStart: start - above.length + 1,
      newLines: above.length + added.length + below.length,
      lines: [
        marked(' ', above),
        marked('-', removed),
        marked('+', added),
        marked(' ', below),
      ].flat(),
    };
  });
}

/**
 * Takes each patch's hunks for the file, and returns those that lead from `original` to `edited`.
 * Hunks that still serve are returned as they came. `patchForNew(line)` places a change that touches
 * no patch's lines.
 */
export function regenerate(original, edited, hunksByPatch, patchForNew) {
  const history = new History(original.split('\n'));
  hunksByPatch.forEach((hunks, patch) =>
    history.changeTo(applyHunks(history.linesAfter(patch), hunks).lines, () => patch),
  );
  history.changeTo(edited.split('\n'), (neighbour, line) => neighbour ?? patchForNew(line));

  return hunksByPatch.map((hunks, patch) => {
    const [before, after] = [history.linesAfter(patch - 1), history.linesAfter(patch)];
    const { lines, misfits } = applyHunks(before, hunks);
    const stillServe = misfits.length === 0 && isDeepStrictEqual(lines, after);
    return stillServe ? hunks : cutHunks(before, after);
  });
}
