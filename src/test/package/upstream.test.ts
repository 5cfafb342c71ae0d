import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, sep } from 'node:path';
import { expect } from 'chai';
import { missing, ours, upstream } from './packages';
import { cannotRun, changedOnPurpose, skippedByUpstream } from './upstream/exceptions.json';

interface Report {
  tests: { name: string; state: string; error?: string }[];
  /** What went wrong outside any test. */
  errors: string[];
}

function runVitest(): Report {
  const folder = mkdtempSync(join(tmpdir(), 'upstream-tests-'));
  const report = join(folder, 'report.json');
  try {
    const { stderr } = spawnSync(
      process.execPath,
      [
        ours.path('node_modules/vitest/vitest.mjs'),
        'run',
        `--config=${join(__dirname, 'upstream/vitest.config.mjs')}`,
        `--reporter=${join(__dirname, 'upstream/reporter.mjs')}`,
        '--silent',
      ],
      { env: { ...process.env, REPORT: report }, encoding: 'utf8', timeout: 600_000 },
    );
    if (!existsSync(report)) throw new Error(`Vitest did not finish:\n${stderr}`);
    return JSON.parse(readFileSync(report, 'utf8'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

describe("upstream's unit tests, on the staged tree,", () => {
  const listed = Object.keys(changedOnPurpose);
  let report: Report;

  before(function () {
    this.timeout(0);
    report = runVitest();
  });

  it('all run, but for the files listed as unable to', () => {
    const files = readdirSync(upstream.path('src'), { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.test.ts'))
      .map((file) => `src/${file.replaceAll(sep, '/')}`);
    const run = report.tests.map(({ name }) => name.split(' > ')[0]);
    expect(missing(files, run)).to.have.members(Object.keys(cannotRun));
  });

  it('pass, but for those that we change on purpose', () => {
    const failures = report.tests
      .filter(({ name, state }) => state !== 'passed' && !listed.includes(name))
      .filter(({ name, state }) => !(state === 'skipped' && name in skippedByUpstream))
      .map(({ name, state, error }) => `${name}: ${error ?? state}`);
    expect(failures).to.deep.equal([]);
  });

  it('fail where we say that we change them, and with the error that we name', () => {
    const outcomes = report.tests
      .filter(({ name }) => listed.includes(name))
      .map(({ name, state, error }) => [name, error?.split('\n')[0] ?? state]);
    const pinned = Object.entries(changedOnPurpose).map(([name, { error }]) => [name, error]);
    expect(Object.fromEntries(outcomes)).to.deep.equal(Object.fromEntries(pinned));
  });

  it('raise no error outside a test', () => {
    expect(report.errors).to.deep.equal([]);
  });
});
