// Ordinary uses of an agent's room. Each must look the same with the companion as without it, but
// for what `differs` states, and for the two waits that comments name.
import type { Name, Script } from './Call';
import type { Feature } from './sdks';
import {
  type Step,
  bytes,
  cancelled,
  controller,
  file,
  handler,
  json,
  me,
  noise,
  room,
  signal,
  unawaited,
  unwrapped,
  writer,
} from './steps';

export interface Row {
  name: string;
  script: Script;
  /** Who gets something. Nobody else may. */
  reaches: Name[];
  needs?: Feature[];
  /** The user's connection may carry a quarter more than without the companion. */
  isPriced?: boolean;
  /** It is played with only the agent and the user in the room. */
  isPrivate?: boolean;
  /** An intended difference: what apps are told with the companion only. */
  differs?: { because: string; told: Partial<Record<Name, object[]>> };
}

type To = string[] | undefined;
type Extras = Partial<Row>;

const topic = 'talk';
const attributes = { colour: 'blå', 'lk.empty': '' };
// Characters of 1 to 4 bytes, so that some straddle the end of a packet.
const MULTI_BYTE = 'aé€😀'.repeat(4001);
const SHORT_TEXTS = ['hello', '', '\uFEFFhello'];
const LONG_TEXTS = [json(60_000), noise(15_000).toString('base64'), MULTI_BYTE];
const CONTENTS = ['hello', '', json(60_000), noise(31_000)];

/** Makes a row for a broadcast, one for `peer` alone, and one for `peer` and the second agent. */
function sentBy(sender: Name, peer: Name) {
  return (name: string, steps: (to: To) => Step[], extras: Extras = {}): Row[] =>
    [undefined, [peer], [peer, 'other'] as Name[]].map((to) => ({
      name: `${sender}: ${name}, to ${to?.join(' and ') ?? 'all'}`,
      script: { [sender]: steps(to) },
      reaches: to ?? [peer, 'other', 'listener'],
      ...extras,
    }));
}
const fromAgent = sentBy('agent', 'user');
const fromUser = sentBy('user', 'agent');
const fromBoth: typeof fromAgent = (...row) => [...fromAgent(...row), ...fromUser(...row)];
/** Leaves out the row with two addressees, where it would add only time. */
const simply = (rows: Row[]) => rows.filter(({ name }) => !name.endsWith('and other'));

const on = (destinationIdentities: To, more = {}) => ({ topic, destinationIdentities, ...more });
/** rtc-node spells this one option as Python does. */
const reliably = (to: To, more = {}) => ({ reliable: true, destination_identities: to, ...more });
const written = (...chunks: unknown[]) => [
  ...chunks.map((chunk) => writer.write(chunk)),
  writer.close(),
];
const PYTHON: Extras = { needs: ['python'] };
const NODE: Extras = { needs: ['node'] };
/** An SDK without `StreamError` reads a broken stream as whole. */
const BROKEN: Extras = { needs: ['streamErrors'] };

const DATA = [
  fromAgent('publishData', (to) => [
    me.publishData(bytes('plain'), reliably(to)),
    me.publishData(bytes('with a topic'), reliably(to, { topic })),
    me.publishData(bytes('twice'), reliably(to)),
    me.publishData(bytes('twice'), reliably(to)),
    me.publishData(bytes(''), reliably(to)),
    me.publishData(bytes(noise(20_000)), reliably(to)),
  ]),
  fromAgent('publishData, lossy', (to) => [
    me.publishData(bytes('lossy'), reliably(to, { reliable: false, topic })),
  ]),
  fromAgent(
    'publishData of a str, reliable by default',
    (to) => [me.publishData('\uFEFFaé€😀', { destination_identities: to })],
    PYTHON,
  ),
  fromUser('publishData', (to) =>
    ['hello', 'twice', 'twice', '', noise(20_000)].map((content, n) =>
      me.publishData(bytes(content), on(to, { reliable: true, topic: n ? topic : undefined })),
    ),
  ),
  simply(fromUser('publishData, lossy', (to) => [me.publishData(bytes('lossy'), on(to))])),
];

const TEXT = [
  fromBoth('sendText: short, empty, with a BOM, with no topic, as chat', (to) => [
    ...SHORT_TEXTS.map((text) => me.sendText(text, on(to, { attributes }))),
    me.sendText('hi', { destinationIdentities: to }),
    me.sendText('hi', on(to, { topic: 'lk.chat' })),
  ]),
  fromBoth('sendText, long: compressible, less so, multi-byte', (to) =>
    LONG_TEXTS.map((text) => me.sendText(text, on(to, { attributes }))),
  ),
  simply([
    ...fromAgent(
      'sendText, not compressed',
      (to) => [me.sendText(json(40_000), on(to, { compress: false }))],
      { needs: ['compress'] },
    ),
    ...fromAgent(
      'sendText with an id',
      (to) => [me.sendText('hi', on(to, { streamId: 'a' }))],
      NODE,
    ),
    ...fromAgent(
      'sendText, a reply',
      (to) => [me.sendText('hi', on(to, { replyToId: 'a' }))],
      PYTHON,
    ),
    ...fromUser('sendText with attachments', (to) => [
      me.sendText('look', on(to, { attachments: [file('a.png', noise(20_000))] })),
    ]),
  ]),
  fromBoth('streamText', (to) => [
    me.streamText(on(to, { attributes })),
    ...written('one ', '', '\uFEFFtwo ', 'aé€😀'),
  ]),
  simply([
    ...fromBoth('streamText, long', (to) => [
      me.streamText(on(to)),
      ...written('first', MULTI_BYTE, 'last'),
    ]),
    ...fromBoth('streamText, closed at once', (to) => [me.streamText(on(to)), writer.close()]),
    ...fromBoth('streamText with an id, twice', (to) =>
      ['b', 'c'].flatMap((id) => [me.streamText(on(to, { streamId: id + to })), ...written(id)]),
    ),
    ...fromAgent('streamText, used after its close', (to) => [
      me.streamText(on(to)),
      ...written('in time'),
      ...written('too late'),
    ]),
    ...fromAgent(
      'streamText, a reply of known size',
      (to) => [me.streamText(on(to, { replyToId: 'a', totalSize: 5 })), ...written('hello')],
      PYTHON,
    ),
    ...Object.entries({
      attributes: { attributes: { final: 'true', colour: 'red' } },
      'a reason': { reason: 'interrupted' },
    }).flatMap(([kind, options]) =>
      fromAgent(
        `streamText, closed with ${kind}`,
        (to) => [me.streamText(on(to, { attributes })), writer.write('so'), writer.close(options)],
        PYTHON,
      ),
    ),
  ]),
  fromAgent("streamText in the user's name", (to) => [
    me.streamText(on(to, { senderIdentity: 'user', attributes })),
    ...written('what ', 'she said'),
  ]),
];

const BYTES = [
  simply([
    ...fromBoth('sendFile: short, empty, compressible, incompressible', (to) =>
      CONTENTS.map((content, n) => me.sendFile(file(`${n}.png`, content), on(to))),
    ),
    ...fromAgent(
      'sendBytes: short, empty, compressible, incompressible',
      (to) => CONTENTS.map((content) => me.sendBytes(bytes(content), on(to))),
      { needs: ['sendBytes'] },
    ),
  ]),
  fromAgent(
    'sendFile with every option',
    (to) => [
      me.sendFile(file('a', noise(20_000)), on(to, { attributes, name: 'b', mimeType: 'a/b' })),
    ],
    NODE,
  ),
  fromAgent(
    'sendFile with every option',
    (to) => [me.sendFile(file('a', noise(20_000)), on(to, { attributes, streamId: `d${to}` }))],
    PYTHON,
  ),
  fromAgent(
    'sendBytes with every option',
    (to) => [
      me.sendBytes(
        bytes(json(40_000)),
        on(to, { attributes, name: 'b', mimeType: 'a/b', streamId: `e${to}`, compress: false }),
      ),
    ],
    { needs: ['sendBytes'] },
  ),
  fromBoth('streamBytes with every option', (to) => [
    me.streamBytes(
      on(to, { attributes, name: 'b', mimeType: 'a/b', streamId: `f${to}`, totalSize: 31_005 }),
    ),
    ...written(bytes('hello'), bytes(''), bytes(noise(31_000))),
  ]),
  simply([
    ...fromAgent(
      'sendFile, not compressed',
      (to) => [me.sendFile(file('a.json', json(40_000)), on(to, { compress: false }))],
      { needs: ['compress'] },
    ),
    ...fromAgent('sendFile of a missing file', (to) => [me.sendFile('missing.png', on(to))], {
      reaches: [],
    }),
    ...fromBoth('streamBytes of unknown size', (to) => [
      me.streamBytes(on(to, { name: 'b' })),
      ...written(bytes('one'), bytes('two')),
    ]),
    ...fromAgent('streamBytes, used after its close', (to) => [
      me.streamBytes(on(to, { name: 'b' })),
      ...written(bytes('in time')),
      ...written(bytes('too late')),
    ]),
    ...Object.entries({ shorter: 10, longer: 4 }).flatMap(([kind, totalSize]) => {
      const name = `streamBytes, ${kind} than its totalSize`;
      const steps = (to: To) => [
        me.streamBytes(on(to, { name: 'b', totalSize })),
        ...written(bytes('one'), bytes('two')),
      ];
      return [...fromAgent(name, steps), ...fromUser(name, steps, BROKEN)];
    }),
    ...fromAgent(
      'streamBytes, closed with a reason',
      (to) => [
        me.streamBytes(on(to, { name: 'b' })),
        writer.write(bytes('so')),
        writer.close({ reason: 'interrupted' }),
      ],
      PYTHON,
    ),
    ...fromUser(
      'streamBytes, aborted',
      (to) => [
        me.streamBytes(on(to, { name: 'b', signal })),
        writer.write(bytes('so')),
        controller.abort('interrupted'),
      ],
      BROKEN,
    ),
  ]),
];

const ORDER = [
  fromAgent('data and streams in turn', (to) =>
    ['1', '2'].flatMap((n) => [
      me.publishData(bytes(n), reliably(to)),
      me.sendText(n, on(to)),
      me.sendFile(file(n, noise(20_000)), on(to)),
    ]),
  ),
  [
    {
      name: 'agent: broadcasts and directed messages in turn',
      script: {
        agent: [undefined, ['user'], undefined, ['user', 'other'], ['user'], undefined].map(
          (to, n) => me.publishData(bytes(`${n}`), reliably(to)),
        ),
      },
      reaches: ['user', 'other', 'listener'],
    } satisfies Row,
  ],
  simply([
    ...fromAgent('unawaited writes', (to) => [
      me.streamText(on(to)),
      ...Array.from({ length: 30 }, (_, n) => unawaited(writer.write(`${n} `))),
      writer.write('last'),
      writer.close(),
    ]),
    ...fromUser('unawaited data', (to) =>
      Array.from({ length: 30 }, (_, n) =>
        unawaited(me.publishData(bytes(`${n}`), on(to, { reliable: true }))),
      ),
    ),
  ]),
];

const SIDE_DOORS = [
  simply([
    ...fromAgent('an unwrapped publishData', (to) => [
      unwrapped(me.publishData(bytes('hello'), reliably(to))),
    ]),
    ...fromAgent('an unwrapped sendText', (to) => [unwrapped(me.sendText(MULTI_BYTE, on(to)))]),
    ...fromAgent(
      'a cancelled publishData',
      (to) => [cancelled(me.publishData('hello', reliably(to)))],
      PYTHON,
    ),
    // An SDK without `compress` writes the text in Python, and so stops after the header.
    ...fromAgent('a cancelled sendText', (to) => [cancelled(me.sendText(MULTI_BYTE, on(to)))], {
      needs: ['python', 'compress'],
    }),
  ]),
  ['user', 'agent'].map((senderIdentity): Row => ({
    name: `other: streamText in the name of the ${senderIdentity}`,
    script: { other: [me.streamText({ topic, senderIdentity }), ...written('on ', 'behalf')] },
    reaches: ['agent', 'user', 'listener'],
  })),
  [
    {
      name: 'user: a chat message',
      script: { user: [me.sendChatMessage('hello')] },
      reaches: ['agent', 'other', 'listener'],
      ...NODE,
    },
    {
      name: 'user: DTMF',
      script: { user: [me.publishDtmf(1, '1'), me.publishDtmf(11, '#')] },
      reaches: ['agent', 'other'],
    },
  ] satisfies Row[],
];

const refused = (name: string, steps: Step[], extras?: Extras): Row => ({
  name: `agent: ${name}`,
  script: { agent: steps },
  reaches: [],
  ...extras,
});
const SENDS = [
  (options: object) => me.publishData(bytes('secret'), options),
  (options: object) => me.sendText('secret', options),
  (options: object) => me.sendFile(file('a', 'secret'), options),
  (options: object) => me.streamText(options),
  (options: object) => me.streamBytes({ name: 'b', ...options }),
];

const MISTAKES = [
  refused(
    'a typo in a keyword',
    SENDS.map((send) => send({ topic, destinationIdentity: ['other'] })),
    PYTHON,
  ),
  ...[undefined, ['user']].flatMap((to) => [
    refused(
      `options of the wrong type, to ${to ?? 'all'}`,
      [
        ...SENDS.map((send) => send(on(to, { topic: 5 }))),
        ...SENDS.slice(1).map((send) => send(on(to, { attributes: { n: 5 } }))),
      ],
      PYTHON,
    ),
    refused(`a totalSize that is no number, to ${to ?? 'all'}`, [
      me.streamBytes(on(to, { name: 'b', totalSize: 'five' })),
    ]),
    refused(`content of the wrong type, to ${to ?? 'all'}`, [
      me.publishData(5, reliably(to)),
      me.sendText(null, on(to)),
      me.sendFile(null, on(to)),
    ]),
  ]),
  refused('a send to nobody who is there', [
    me.publishData(bytes('secret'), reliably(['nobody'])),
    me.sendText('secret', on(['nobody'])),
  ]),
  refused(
    'a call with a typo or a wrong type',
    [
      me.performRpc({ destinationIdentity: 'user', method: 'echo', paylod: 'secret' }),
      me.performRpc({ destinationIdentity: 'user', method: 'echo', payload: 5 }),
    ],
    PYTHON,
  ),
  refused(
    'handlers that are registered twice, or removed twice',
    ['Text', 'Byte'].flatMap((kind) => [
      room[`register${kind}StreamHandler`](topic, handler),
      room[`register${kind}StreamHandler`]('spare', handler),
      room[`unregister${kind}StreamHandler`]('spare'),
      room[`unregister${kind}StreamHandler`]('spare'),
    ]),
  ),
];

function calls(name: string, list: [string, string][], extras?: Extras): Row[] {
  const directions: Name[][] = [
    ['agent', 'user'],
    ['user', 'agent'],
  ];
  return directions.map(([caller, destinationIdentity]) => ({
    name: `${caller}: performRpc, ${name}`,
    script: {
      [caller]: list.map(([method, payload]) =>
        me.performRpc({ destinationIdentity, method, payload, responseTimeout: 8000 }),
      ),
    },
    reaches: [destinationIdentity],
    ...extras,
  }));
}

const RPC = [
  calls('short: plain, empty, with a BOM, with no answer', [
    ...SHORT_TEXTS.map((text): [string, string] => ['echo', text]),
    ['nothing', ''],
  ]),
  calls(
    'long: compressible, less so, multi-byte, only the answer',
    [...LONG_TEXTS.map((text): [string, string] => ['echo', text]), ['repeat', '100000']],
    { needs: ['longCalls'] },
  ),
  calls('an RpcError', [['refuse', '']]),
  calls('a handler that throws', [['crash', '']]),
  calls('changed by an interceptor', [['echo', 'change me']], { needs: ['interceptors'] }),
  // With the companion this may take 5 s in the first 10 s of a link: the method may be about to
  // be registered. The outcome is the same.
  calls('an unknown method', [['unknown', '']], { reaches: [] }),
  [
    {
      name: 'agent: performRpc to an agent without the companion',
      script: {
        agent: [me.performRpc({ destinationIdentity: 'other', method: 'echo', payload: 'a' })],
      },
      reaches: ['other'],
    },
    {
      name: 'other: performRpc to the agent',
      script: {
        other: [me.performRpc({ destinationIdentity: 'agent', method: 'echo', payload: 'a' })],
      },
      reaches: ['agent'],
    },
  ] satisfies Row[],
];

const PRICED = { isPriced: true };
const COST = simply([
  ...fromBoth(
    'the cost of a 1 MB file',
    (to) => [me.sendFile(file('a', noise(1e6)), on(to))],
    PRICED,
  ),
  ...fromBoth('the cost of 1 MB of JSON', (to) => [me.sendText(json(1e6), on(to))], PRICED),
]);

const unheard = (to: To, name: string) => me.sendText('hello', on(to, { topic: name }));
const failed = (name: string) => ({ event: 'DataDeliveryFailed', topic: name });

// With the companion, a stream waits 5 s for a handler that may be about to be registered, where the
// SDK drops it at once. So these rows do several things at a time.
const DIFFERENCES: Row[] = [
  {
    name: 'streams that have no handler',
    script: {
      agent: [unheard(undefined, 'for anyone'), unheard(['user'], 'for the user')],
      user: [unheard(undefined, 'for anyone'), unheard(['agent'], 'for the agent')],
    },
    reaches: [],
    differs: {
      because: 'a directed message that is not taken is lost, but a broadcast may be for others',
      told: { user: [failed('for the agent')], agent: [{ identity: 'user', reason: 'dropped' }] },
    },
  },
  {
    name: 'broadcasts that have no handler, with nobody else in the room',
    script: { agent: [unheard(undefined, 'transcript')], user: [unheard(undefined, 'question')] },
    reaches: [],
    isPrivate: true,
    differs: {
      because: 'only the agent could have taken it, while a page need not show a transcript',
      told: { user: [failed('question')] },
    },
  },
];

export const ROWS: Row[] = [
  DATA,
  TEXT,
  BYTES,
  ORDER,
  SIDE_DOORS,
  MISTAKES,
  COST,
  RPC,
  DIFFERENCES,
].flat(2);
