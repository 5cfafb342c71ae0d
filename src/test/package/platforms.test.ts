import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { tokenizer } from 'acorn';
import { expect } from 'chai';
import { ours } from './packages';

const UUID = /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/;

function use(file: string, scenario: string, platform = 'some crypto') {
  const args = [join(__dirname, 'platform/use.mjs'), platform, scenario, ours.path(`dist/${file}`)];
  const options = { encoding: 'utf8', stdio: 'pipe', timeout: 60_000 } as const;
  return JSON.parse(execFileSync(process.execPath, args, options));
}

describe('with no crypto.randomUUID, and a TextDecoder that refuses `fatal`,', () => {
  for (const file of ['livekit-client.umd.js', 'livekit-client.esm.mjs', 'core/core.mjs']) {
    for (const platform of ['some crypto', 'no getRandomValues', 'no crypto']) {
      it(`${file} gives each stream its own UUID, with ${platform}`, () => {
        const ids = use(file, 'streamIds', platform);
        expect(new Set(ids).size).to.equal(50);
        for (const id of ids) expect(id).to.match(UUID);
      });
    }

    it(`${file} reads tokens, and refuses malformed ones as upstream does`, () => {
      const name = 'Zoë 🙂 ???>>>';
      expect(use(file, 'tokenFetches')).to.deep.equal({
        fresh: { fetches: 1, name },
        expired: { fetches: 2, name },
        notJson: 'ERR_JWT_INVALID',
        notClaims: 'ERR_JWT_INVALID',
        notUtf8: 'ERR_JWT_INVALID',
      });
    });
  }

  for (const extension of ['js', 'mjs']) {
    it(`the .${extension} workers run`, () => {
      expect(use(`livekit-client.e2ee.worker.${extension}`, 'encryption')).to.deep.equal([1, 2, 3]);
      expect(use(`livekit-client.fm.worker.${extension}`, 'workerStart')).to.equal('initAck');
    });
  }

  it('no other path through any bundle needs either', () => {
    const scripts = ours
      .distFiles()
      .filter((file) => /\.m?js$/.test(file) && !/^dist\/agent\./.test(file)); // It runs in Node.
    expect(scripts).to.include('dist/core/e2ee/E2eeManager.mjs');
    const needsEither = (file: string) =>
      [...tokenizer(ours.read(file), { ecmaVersion: 2017, sourceType: 'module' })].some(
        ({ value }: any) => ['randomUUID', 'fatal', 'jose'].includes(value),
      );
    expect(scripts.filter(needsEither)).to.deep.equal([]);
  });
});
