import type { Visit } from '../api';

/** Calls one of the demo server's controls. */
export async function control(name: string, query: Record<string, string> = {}) {
  const response = await fetch(`${name}?${new URLSearchParams(query)}`, { method: 'POST' });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Asks for this page's rooms. `ended` resolves when the demo server goes away. */
export async function openVisit() {
  const { body } = await control('visit');
  const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
  let line = '';
  while (!line.endsWith('\n')) {
    const { done, value } = await reader.read();
    if (done) throw new Error('The demo server hung up.');
    line += value;
  }
  return { visit: JSON.parse(line) as Visit, ended: reader.read().catch(() => {}) };
}
