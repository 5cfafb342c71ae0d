import { expect } from 'chai';
import { Call } from './Call';
import { SDKS } from './sdks';
import { bytes, file, me, noise, writer } from './steps';
import { useBed } from './useBed';

function inNoise(secret: string) {
  const content = noise(100_000);
  // Twice, since the end of a packet may cut one.
  for (const at of [50_000, 51_000]) content.write(secret, at);
  return content;
}

/** Sends that each hold secrets of their own. None compresses, which would also hide them. */
function confide(sender: string, peer: string) {
  const secrets: string[] = [];
  const secret = (kind: string) => secrets[secrets.push(`<${sender}'s ${kind}>`) - 1];
  const steps = [undefined, [peer]].flatMap((to) => {
    const of = (kind: string) => secret(`${kind} to ${to ?? 'all'}`);
    const options = { topic: 'talk', destinationIdentities: to };
    const data = sender === 'agent' ? { destination_identities: to } : options;
    return [
      me.publishData(bytes(of('data')), { ...data, reliable: true, topic: of('topic') }),
      me.sendText(of('text'), { ...options, attributes: { note: of('attribute') } }),
      me.sendFile(file(`to ${to}`, inNoise(of('file'))), options),
      me.streamText(options),
      writer.write(of('chunk')),
      writer.close(),
    ];
  });
  steps.push(me.performRpc({ destinationIdentity: peer, method: 'echo', payload: secret('call') }));
  return { secrets, steps };
}

const agent = confide('agent', 'user');
const user = confide('user', 'agent');
const SECRETS = [...agent.secrets, ...user.secrets];
// A call's payload comes back as its answer.
const CALLS = SECRETS.filter((secret) => secret.endsWith('call>'));
const MESSAGES = 9;

/** Plays all sends, and returns the secrets in what the page's channels read and wrote. */
async function eavesdrop(call: Call) {
  await call.start();
  await call.play({ agent: agent.steps, user: user.steps });
  expect(await call.settle(), 'those who waited in vain').to.eql([]);
  expect(await call.isLinked(), 'whether the agent confirms').to.equal(true);
  for (const { heard, results } of Object.values<any>(await call.report())) {
    expect([...heard, ...results].filter(({ error }) => error)).to.eql([]);
    expect(heard).to.have.length(MESSAGES);
  }
  return call.user.run(({ wire: { read, written } }, secrets) => {
    const [down, up] = [read, written].map((packets) => {
      const text = packets.map((packet) => new TextDecoder('latin1').decode(packet)).join('');
      return secrets.filter((secret) => text.includes(secret));
    });
    return { down, up };
  }, SECRETS);
}

describe("On the user's data channels, an agent with the companion", () => {
  const calls: Call[] = [];
  const seen = new Map();

  before(async () => {
    const bed = await useBed();
    const listen = (sdk, key?) => {
      calls.push(new Call(bed, sdk, { hasCompanion: true, isPrivate: true, key }));
      return eavesdrop(calls.at(-1));
    };
    await Promise.all(
      SDKS.map(async (sdk) => {
        const [encrypted, open] = await Promise.all([listen(sdk, 'a shared key'), listen(sdk)]);
        seen.set(sdk, { encrypted, open });
      }),
    );
  });
  after(() => Promise.all(calls.map((call) => call.close())));

  for (const sdk of SDKS) {
    it(`leaves no plain text with E2EE (${sdk.name})`, () => {
      expect(seen.get(sdk).encrypted).to.eql({ down: [], up: [] });
    });

    it(`leaves all of it without, so the check can see it (${sdk.name})`, () => {
      expect(seen.get(sdk).open.down).to.include.members([...agent.secrets, ...CALLS]);
      expect(seen.get(sdk).open.up).to.include.members([...user.secrets, ...CALLS]);
    });
  }
});
