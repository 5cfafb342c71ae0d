// Takes away what a platform lacks, then uses one of our bundles and prints what came of it:
// node use.mjs <platform> <scenario> <bundle>
import { pathToFileURL } from 'node:url';

const [platform, scenario, bundle] = process.argv.slice(2);
const webCrypto = crypto;

delete Object.getPrototypeOf(crypto).randomUUID;
globalThis.TextDecoder = class extends TextDecoder {
  constructor(label, options) {
    if (options?.fatal) throw new TypeError("The 'fatal' option is unsupported");
    super(label, options);
  }
};
if (platform === 'no crypto') delete globalThis.crypto;
else if (platform === 'no getRandomValues') delete Object.getPrototypeOf(crypto).getRandomValues;
// Where there is a strong source, ids must not come from the weak one.
else Math.random = () => 0.5;

const load = () => import(pathToFileURL(bundle)).then((loaded) => loaded.default ?? loaded);

async function streamIds() {
  const sdk = await load();
  sdk.setLogLevel('silent');
  const room = sdk.Room ? new sdk.Room() : sdk.createRoom({}, [sdk.dataStreams]);
  room.engine.sendDataPacket = async () => {};
  const ids = [];
  while (ids.length < 50) ids.push((await room.localParticipant.sendText('hello')).id);
  return ids;
}

/** A token source asks again only when the token that it has is about to expire. */
async function tokenFetches() {
  const { TokenSource } = await load();
  const fetchesFor = async (claims) => {
    const participantToken = `e30.${Buffer.from(claims).toString('base64url')}.signature`;
    let fetches = 0;
    const source = TokenSource.custom(async () => {
      fetches += 1;
      return { serverUrl: 'ws://127.0.0.1', participantToken };
    });
    try {
      await source.fetch({});
      await source.fetch({});
      return { fetches, name: source.getCachedResponseJwtPayload().name };
    } catch (error) {
      return error.code;
    }
  };
  const name = 'Zoë 🙂 ???>>>';
  return {
    fresh: await fetchesFor(JSON.stringify({ name, exp: Date.now() / 1000 + 3600 })),
    expired: await fetchesFor(JSON.stringify({ name, exp: 1 })),
    notJson: await fetchesFor('{'),
    notClaims: await fetchesFor('[]'),
    notUtf8: await fetchesFor(Buffer.from('{"name":"\xff"}', 'latin1')),
  };
}

async function loadWorker() {
  Object.assign(globalThis, { self: globalThis, onmessage: null, postMessage() {} });
  await load();
  return (kind, data, replyKind) =>
    new Promise((resolve) => {
      globalThis.postMessage = (reply) => reply.kind === replyKind && resolve(reply);
      onmessage({ data: { kind, data } });
      if (!replyKind) resolve();
    });
}

async function workerStart() {
  const ask = await loadWorker();
  return (await ask('init', {}, 'initAck')).kind;
}

async function encryption() {
  const ask = await loadWorker();
  const keyProviderOptions = { sharedKey: true, ratchetSalt: 'salt', keyringSize: 1, keySize: 128 };
  await ask('init', { keyProviderOptions, loglevel: 'silent' }, 'initAck');
  const key = await webCrypto.subtle.importKey('raw', new Uint8Array(32), 'HKDF', false, [
    'deriveKey',
  ]);
  await ask('setKey', { key, keyIndex: 0, updateCurrentKeyIndex: true });
  const request = { uuid: 'id', participantIdentity: 'alice', payload: new Uint8Array([1, 2, 3]) };
  const sealed = await ask('encryptDataRequest', request, 'encryptDataResponse');
  const opened = await ask(
    'decryptDataRequest',
    { ...request, ...sealed.data },
    'decryptDataResponse',
  );
  return [...opened.data.payload];
}

const result = await { streamIds, tokenFetches, workerStart, encryption }[scenario]();
process.stdout.write(JSON.stringify(result), () => process.exit());
