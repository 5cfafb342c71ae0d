// The two halves of the recipe in docs/agents.md, taken from the page itself.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { type Peer, root } from '../../bed';

const page = readFileSync(join(root, 'docs/agents.md'), 'utf8');

/** The block of code that exports the function `name`. */
export function recipeFor(name: 'serveTranscript' | 'followTranscript') {
  const code = page.split(/^```\w*$/m).find((block) => block.includes(`export function ${name}(`));
  if (!code) throw new Error(`docs/agents.md does not define ${name}`);
  return code;
}

function load(peer: Peer, name: Parameters<typeof recipeFor>[0]) {
  const { code } = transformSync(recipeFor(name), { loader: 'ts', format: 'cjs' });
  return peer.run(({ sdk, notes }, code) => {
    const module = { exports: {} };
    new Function('module', 'require', code)(module, () => sdk);
    Object.assign(notes, module.exports);
  }, code);
}

/** Gives the agent's page `notes.say`. */
export async function serveTranscript(agent: Peer) {
  await load(agent, 'serveTranscript');
  await agent.run(({ room, notes }) => void (notes.say = notes.serveTranscript(room)));
}

/** Keeps the lines of the participant `agent` in `notes.transcript`. */
export async function followTranscript(user: Peer) {
  await load(user, 'followTranscript');
  await user.run(({ room, notes }) => {
    notes.transcript = [];
    notes.followTranscript(room, 'agent', (lines: string[]) => (notes.transcript = lines));
  });
}

/** Waits until the transcript has `count` lines, and returns them. */
export function transcriptAt(user: Peer, count: number): Promise<string[]> {
  return user.until(({ notes }, n) => notes.transcript.length >= n && notes.transcript, count);
}
