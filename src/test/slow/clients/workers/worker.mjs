// An AgentSession with a scripted model, voice and ear. ./worker.py is its twin.
// Told "story", it counts aloud and calls a tool on the page. Other lines it repeats,
// and 6 s after one that starts with "bye" it shuts the session down.
import { readFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ServerOptions, cli, defineAgent, llm, stt, tts, voice } from '@livekit/agents';
import { AudioFrame } from '@livekit/rtc-node';
import { reliable } from './node_modules/agent.mjs';

const RATE = 24_000;
const WORD_SAMPLES = RATE / 4;
const STORY = Array.from({ length: 24 }, (_, i) => `w${i}`).join(' ');

const MANUAL = readFileSync(new URL('../../../../../docs/agents.md', import.meta.url), 'utf8');
const ASKS_AGAIN = MANUAL.match(/(?<=```js\n)[^`]*missedSpeech[^`]*/)[0];

const heard = new PassThrough({ objectMode: true });
const answered = new Set();

class Model extends llm.LLM {
  label = () => 'scripted';
}

class Voice extends tts.TTS {
  label = 'scripted';
}

class Ear extends stt.STT {
  label = 'scripted';
}

class Scripted extends voice.Agent {
  async llmNode({ items }) {
    const last = items.findLast(({ role }) => role === 'user');
    // A typed line may come before or after the tool's output, so their order tells nothing.
    if (answered.has(last.id)) {
      const { output } = items.findLast(({ type }) => type === 'function_call_output');
      return ReadableStream.from([`The page says ${JSON.parse(output)}`]);
    }
    answered.add(last.id);
    const line = last.textContent;
    if (line !== 'story') return ReadableStream.from([`You typed ${line}`]);
    const toolCalls = [llm.FunctionCall.create({ callId: last.id, name: 'ask', args: '{}' })];
    return ReadableStream.from([STORY, { id: last.id, delta: { role: 'assistant', toolCalls } }]);
  }

  async ttsNode(text) {
    const tone = Int16Array.from({ length: WORD_SAMPLES }, (_, i) => 8000 * Math.sin(i / 10));
    async function* speak() {
      for await (const words of text) {
        yield* words.split(' ').map(() => new AudioFrame(tone.slice(), RATE, 1, WORD_SAMPLES));
      }
    }
    return ReadableStream.from(speak());
  }

  async sttNode() {
    return ReadableStream.from(heard);
  }
}

export default defineAgent({
  async entry(ctx) {
    reliable(ctx.room);
    await ctx.connect(undefined, undefined, { iceServers: [] });
    // Long enough for the page to link and to type.
    await sleep(6000);

    const ask = llm.tool({
      description: 'Asks the page',
      async execute() {
        await sleep(2000);
        const alternatives = [{ text: 'Spoken words', language: 'en', confidence: 1 }];
        heard.write({ type: stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives });
        const call = { destinationIdentity: 'user', method: 'tool', payload: '' };
        return ctx.room.localParticipant.performRpc({ ...call, responseTimeout: 90_000 });
      },
    });
    const session = new voice.AgentSession({
      llm: new Model(),
      tts: new Voice(RATE, 1, { streaming: true }),
      stt: new Ear({ streaming: true, interimResults: false }),
      vad: null,
      turnHandling: { turnDetection: 'manual', preemptiveGeneration: { enabled: false } },
    });
    new Function('reliable', 'ctx', 'session', ASKS_AGAIN)(reliable, ctx, session);
    session.on('close', () => console.log('the session has closed'));
    await session.start({
      agent: new Scripted({ instructions: '', tools: { ask } }),
      room: ctx.room,
      // By default a typed line cuts the story short.
      inputOptions: {
        textInputCallback(_, { text }) {
          session.generateReply({ userInput: text });
          if (text.startsWith('bye')) setTimeout(() => session.shutdown(), 6000);
        },
      },
    });
  },
});

const agent = fileURLToPath(import.meta.url);
if (process.argv[1] === agent) {
  const settings = { agentName: 'scripted', host: '127.0.0.1', numIdleProcesses: 1 };
  const patience = { loadFunc: async () => 0, initializeProcessTimeout: 120_000 };
  cli.runApp(new ServerOptions({ agent, ...settings, ...patience }));
}
