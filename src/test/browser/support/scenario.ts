// A scenario spends most of its time waiting, so several run at once, each in a room of its own.
// The first test starts them all; each test then awaits its own.
import { parseArgs } from 'node:util';
import { Bed, Server, type ServerOptions, findServer, sleep } from '../../bed';
import { Meeting } from './Meeting';
import { Pool } from './Pool';

const TIME_LIMIT = 150_000;
/** A scenario's share of the machine. `long` ones idle through an outage; `heavy` ones fill a core. */
const WEIGHTS = { long: 1, usual: 2, heavy: 6 };

interface ScenarioOptions {
  load?: keyof typeof WEIGHTS;
  /** Gives the scenario a server of its own, which it may kill. */
  server?: ServerOptions;
}

type Script = (meeting: Meeting) => Promise<void>;

interface Scenario extends ScenarioOptions {
  test: Mocha.Test;
  script: Script;
  outcome?: Promise<void>;
}

const scenarios: Scenario[] = [];
const pool = new Pool(6, 16);
let bed: Bed | undefined;

before(async () => {
  bed = await Bed.start();
});

// A test of another kind may block this process for minutes, and with it the links of every
// scenario under way. So those end first.
afterEach(async function () {
  const tests: Mocha.Test[] = [];
  this.test!.parent!.eachTest((test) => tests.push(test));
  const next = tests[tests.indexOf(this.currentTest!) + 1];
  if (scenarios.some(({ test }) => test === next)) return;
  this.timeout(0);
  await Promise.allSettled(scenarios.map(({ outcome }) => outcome));
});

after(() => bed?.stop());

/** Declares a test. Besides its own assertions, it fails on any uncaught error in its pages. */
export function scenario(title: string, script: Script): void;
export function scenario(title: string, options: ScenarioOptions, script: Script): void;
export function scenario(title: string, ...rest: [Script] | [ScenarioOptions, Script]) {
  const [options, script] = rest.length === 1 ? [{}, rest[0]] : rest;
  const test = it(title, () => {
    startSelected();
    return start(declared);
  }).timeout(0);
  const declared: Scenario = { ...options, script, test };
  scenarios.push(declared);
}

function startSelected() {
  const { values } = parseArgs({
    strict: false,
    options: { grep: { type: 'string', short: 'g' } },
  });
  const selected = scenarios.filter(({ test }) => test.fullTitle().match(`${values.grep ?? ''}`));
  // A build blocks this process, and with it every link.
  for (const { server } of selected) if (server?.kind) findServer(server.kind);
  // Those of one weight go together, or a heavy one would wait while the pool runs empty.
  for (const load of Object.keys(WEIGHTS)) {
    selected.filter((each) => (each.load ?? 'usual') === load).forEach(start);
  }
}

function start(declared: Scenario) {
  if (!declared.outcome) {
    declared.outcome = pool.run(WEIGHTS[declared.load ?? 'usual'], () => play(declared));
    declared.outcome.catch(() => {}); // Its test reports it, in its turn.
  }
  return declared.outcome;
}

async function play({ script, server }: Scenario) {
  const ownServer = server && (await Server.start(server));
  const meeting = new Meeting(bed!, ownServer ?? bed!.server);
  const overdue = sleep(TIME_LIMIT, undefined, { ref: false }).then(() => {
    throw new Error(`The scenario did not end within ${TIME_LIMIT} ms`);
  });
  try {
    await Promise.race([script(meeting), overdue]);
    meeting.expectNoPageErrors();
  } catch (error) {
    if (error instanceof Error) error.stack += meeting.complaints();
    throw error;
  } finally {
    await meeting.close();
    await ownServer?.kill();
  }
}
