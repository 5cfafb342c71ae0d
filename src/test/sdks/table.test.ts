// Plays each row in a room without the companion and in one with it, and compares what all observe.
// TEST_NO_COMPANION=1 leaves it out of both, which shows whether a row is deterministic.
// TRACE=1 prints what is observed without it.
import { expect } from 'chai';
import { until } from '../bed';
import { Call, type Name } from './Call';
import { ROWS, type Row } from './rows';
import { ARE_OLDEST, SDKS, type Sdk } from './sdks';
import { useBed } from './useBed';

const hasCompanion = process.env.TEST_NO_COMPANION !== '1';
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/** What the companion does as the newest SDKs do, also on the oldest. */
const OLD_DIFFERENCES = new RegExp(
  [
    // A handler is told the method's name, and in Python why it was cancelled.
    /"(method|cancel_reason)",/,
    // An empty text is one empty chunk.
    /(?<="content":\[)""(?=\])/,
    // The error for a write after the close counts the chunks that the SDK itself has sent.
    /chunk_index: \d+/,
    // The text of a handler's own exception stays with the callee.
    /Uncaught error: a secret of the callee/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);

const sortKeys = (_key, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.localeCompare(b)))
    : value;

/** Numbers the random ids, so that two runs are equal only if the same places share an id. */
function numberIds(report) {
  const ids = new Map();
  const number = (id) => ids.get(id) ?? ids.set(id, `id ${ids.size + 1}`).get(id);
  const text = JSON.stringify(report, sortKeys).replace(UUID, number);
  return JSON.parse(ARE_OLDEST ? text.replace(OLD_DIFFERENCES, '') : text);
}

async function observe(call: Call, { script, reaches, isPriced }: Row) {
  if (isPriced) await call.takeCost();
  await call.play(script);
  return call.settle(reaches, Object.keys(script) as Name[]);
}

const idOf = (info) => info?.id ?? info?.streamId ?? info?.stream_id;

/** Two runs would also be equal if the row did not do what it says. */
function expectReach(report, { script, reaches }: Row) {
  const reached = Object.keys(report).filter((name) => report[name].heard.length > 0);
  expect(reached, 'those who got something').to.have.members(reaches);
  const given = Object.keys(script).flatMap((name) => report[name].results);
  const ids = given.map(({ value }) => idOf(value)).filter(Boolean);
  for (const name of reaches) {
    const seen = report[name].heard.map((note) => idOf(note.info ?? note));
    expect(seen, `the ids that ${name} sees`).to.include.members(ids);
  }
}

async function awaitDifference(calls: Call[], { told }: Row['differs']) {
  const isTold = async ([name, list]) => (await calls[1].told(name)).length >= list.length;
  const areTold = async () => (await Promise.all(Object.entries(told).map(isTold))).every(Boolean);
  // If they never are, the comparison says who was not.
  if (hasCompanion) await until('the apps are told', areTold, 7000).catch(() => {});
  await Promise.all(calls.map((call) => call.settle()));
}

/** Checks an intended difference, and takes it out of the report. */
function removeDifference(report, { because, told }: Row['differs']) {
  for (const [name, list] of Object.entries(told)) {
    const actual = report[name].told.splice(0);
    expect(actual, `what the ${name} is told, since ${because}`).to.have.length(list.length);
    list.forEach((fields, at) => expect(actual[at]).to.include(fields));
  }
}

async function compare(calls: Call[], row: Row) {
  const stuck = await Promise.all(calls.map((call) => observe(call, row)));
  const isLinked = hasCompanion && row.script.user ? await calls[1].isLinked() : true;
  if (row.differs) await awaitDifference(calls, row.differs);
  const [plain, linked] = (await Promise.all(calls.map((call) => call.report()))).map(numberIds);
  if (process.env.TRACE) console.log(JSON.stringify(plain));

  expect(stuck[0], 'those who waited in vain without the companion').to.eql([]);
  expectReach(plain, row);
  if (row.differs && hasCompanion) removeDifference(linked, row.differs);
  expect(linked).to.eql(plain);
  expect(stuck[1], 'those who waited in vain').to.eql([]);
  expect(isLinked, 'whether the agent confirms').to.equal(true);
  if (!row.isPriced) return;
  const [before, after] = await Promise.all(calls.map((call) => call.takeCost()));
  expect(before, 'the bytes without the companion').to.be.above(20_000);
  expect(after, `the bytes, against ${before} without`).to.be.at.most(before * 1.25 + 20_000);
}

function describeRoom(title: string, isPrivate: boolean) {
  describe(`${title}, the companion changes nothing of`, () => {
    const pairs = new Map<Sdk, Call[]>();
    const joins = new Map<Call, unknown>();

    /** A test for each SDK. Most of a check is waiting, so the first test runs it on all at once. */
    function onEach(name: string, sdks: Sdk[], check: (calls: Call[]) => Promise<void>) {
      let outcomes;
      sdks.forEach((sdk, at) => {
        it(`${name} (${sdk.name})`, async () => {
          outcomes ??= await Promise.allSettled(sdks.map((each) => check(pairs.get(each))));
          if (outcomes[at].status === 'rejected') throw outcomes[at].reason;
        });
      });
    }

    const onCalls = (act) => Promise.all([...pairs.values()].flat().map(act));

    before(async () => {
      const bed = await useBed();
      for (const sdk of SDKS) {
        const open = (has) => new Call(bed, sdk, { hasCompanion: has, isPrivate });
        pairs.set(sdk, [open(false), open(hasCompanion)]);
      }
      await onCalls((call) => call.start());
      await onCalls(async (call) => joins.set(call, await call.report()));
    });
    after(() => onCalls((call) => call.close()));

    onEach(
      'the join: no app, log or interceptor sees a greeting',
      SDKS,
      async ([plain, linked]) => {
        expect(joins.get(linked)).to.eql(joins.get(plain));
      },
    );

    for (const row of ROWS.filter((each) => !!each.isPrivate === isPrivate)) {
      const canPlay = ({ has }) => (row.needs ?? []).every((feature) => has.includes(feature));
      onEach(row.name, SDKS.filter(canPlay), (calls) => compare(calls, row));
    }

    onEach('all this, though only with it does the agent confirm', SDKS, async (calls) => {
      expect(await Promise.all(calls.map((call) => call.isLinked()))).to.eql([false, hasCompanion]);
    });
  });
}

describeRoom('With a second agent and a hidden listener', false);
describeRoom('With only the user', true);
