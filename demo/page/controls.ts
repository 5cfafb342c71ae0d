import type { Report, Visit } from '../api';

/** Calls one of the demo server's controls. */
export async function control(name: string, query: Record<string, string> = {}) {
  const response = await fetch(`${name}?${new URLSearchParams(query)}`, { method: 'POST' });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function* linesOf({ body }: Response) {
  const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (;;) {
    // A server that is killed ends the stream with an error.
    const chunk = await reader.read().catch(() => {});
    if (!chunk || chunk.done) return;
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop()!;
    yield* lines;
  }
}

/** Asks for this page's rooms. `ended` resolves when the demo server goes away. */
export async function openVisit(onReport: (report: Report) => void) {
  const lines = linesOf(await control('visit'));
  const first = await lines.next();
  if (first.done) throw new Error('The demo server hung up.');
  const follow = async () => {
    for await (const line of lines) onReport(JSON.parse(line));
  };
  return { visit: JSON.parse(first.value) as Visit, ended: follow() };
}
