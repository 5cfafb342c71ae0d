// An app that takes the steps it is given and notes all that it can observe. It runs in pages and
// on rtc-node, whose APIs are nearly the same. ./agent.py does the same in Python.

const SHORT = 200;
const PATIENCE = 10_000;

const encode = (text) => new TextEncoder().encode(text);

function decodeBase64(text) {
  const letters = atob(text);
  return new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
}

/** Short content as it is, and long content as its size and hash. */
function summarize(chunks) {
  const parts = chunks.map((chunk) => (typeof chunk === 'string' ? encode(chunk) : chunk));
  const size = parts.reduce((sum, { length }) => sum + length, 0);
  if (size <= SHORT) return chunks.map((chunk) => (chunk.join ? chunk.join(' ') : chunk));
  let hash = 0;
  for (const part of parts) for (const byte of part) hash = (Math.imul(hash, 31) + byte) | 0;
  return `${size} bytes, hash ${hash}`;
}

function describeError(error) {
  const { name, message, code, data, reason } = Object(error);
  return { type: error?.constructor.name, name, message, code, data, reason };
}

function describeValue(value) {
  if (typeof value === 'string') return summarize([value]);
  if (!value?.timestamp) return value;
  const isRecent = Math.abs(value.timestamp - Date.now()) < 60_000;
  return structuredClone({ ...value, timestamp: isRecent ? 'recent' : value.timestamp });
}

export class App {
  notes = { results: [], heard: [], intercepted: [], told: [] };
  ends = new Set();

  /** @param toFile makes what `sendFile` takes from a name and bytes */
  constructor(sdk, room, toFile) {
    Object.assign(this, { sdk, room, toFile });
    room.on('dataReceived', (bytes, sender, kind, topic) => {
      if (topic === 'end') this.ends.add(`data ${new TextDecoder().decode(bytes)}`);
      else this.hear('data', sender?.identity, { kind, topic, content: summarize([bytes]) });
    });
    room.on('chatMessage', (message, sender) => {
      if (!sender?.isLocal) this.hear('chat', sender?.identity, describeValue(message));
    });
    room.on('dtmfReceived', (code, digit, sender) => {
      this.hear('dtmf', sender?.identity, { code, digit });
    });
    room.on('dataDeliveryFailed', ({ reasonName, topic }) => {
      this.notes.told.push({ event: 'DataDeliveryFailed', reasonName, topic });
    });
    room.on('dataGapDetected', (gap) => this.notes.told.push({ event: 'DataGapDetected', ...gap }));
    room.registerTextStreamHandler('end', (reader) => {
      reader.readAll().then((text) => this.ends.add(`text ${text}`));
    });
    for (const topic of ['', 'talk', 'lk.chat']) {
      room.registerTextStreamHandler(topic, (...stream) => void this.read('text', ...stream));
      room.registerByteStreamHandler(topic, (...stream) => void this.read('bytes', ...stream));
    }
  }

  /** On rtc-node, only a connected room has a local participant. */
  serve() {
    const me = this.room.localParticipant;
    const methods = {
      echo: (payload) => payload,
      repeat: (count) => 'x'.repeat(Number(count)),
      nothing: () => undefined,
      refuse: () => Promise.reject(new this.sdk.RpcError(2001, 'Refused', 'the reason')),
      crash: () => Promise.reject(new Error('a secret of the callee')),
    };
    for (const [method, answer] of Object.entries(methods)) {
      me.registerRpcMethod(method, async ({ callerIdentity, payload, ...rest }) => {
        const content = summarize([payload]);
        this.hear('call', callerIdentity, { method, content, fields: Object.keys(rest).sort() });
        return answer(payload);
      });
    }
    const intercept = (way) => async (call, next) => {
      const note = { way, method: call.method, content: summarize([call.payload]) };
      this.notes.intercepted.push(note);
      const payload = call.payload === 'change me' ? `changed ${way}` : call.payload;
      try {
        return await next({ ...call, payload });
      } catch (error) {
        note.error = describeError(error);
        throw error;
      }
    };
    me.addRpcInterceptor?.({
      interceptOutgoing: intercept('out'),
      interceptIncoming: intercept('in'),
    });
  }

  hear(what, from, details) {
    const note = { what, from, ...details };
    this.notes.heard.push(note);
    return note;
  }

  async read(what, reader, { identity }) {
    const note = this.hear(what, identity, { info: describeValue(reader.info), isOpen: true });
    const chunks = [];
    try {
      for await (const chunk of reader) chunks.push(chunk);
      note.content = summarize(chunks);
      note.lastAttributes = reader.info.attributes;
    } catch (error) {
      note.error = describeError(error);
    }
    delete note.isOpen;
  }

  /** Takes the steps of ../steps.ts, and notes what each returns or throws. */
  async play({ steps }) {
    const outcomes = [];
    const revive = (_key, value) => {
      if (value?.handler) return () => {};
      if (value?.abortable) return (this.controller = new AbortController()).signal;
      if (value?.base64 === undefined) return value;
      const bytes = decodeBase64(value.base64);
      return value.file ? this.toFile(value.file, bytes) : bytes;
    };
    for (const step of JSON.parse(steps, revive)) {
      const outcome = this.take(step);
      outcomes.push(outcome);
      if (step.how !== 'unawaited') await outcome;
    }
    this.notes.results.push(...(await Promise.all(outcomes)));
  }

  async take({ on, how, method, args }) {
    const target = on === 'me' ? this.room.localParticipant : this[on];
    const owner = how === 'unwrapped' ? this.sdk.LocalParticipant.prototype : target;
    try {
      const value = await owner[method].apply(target, args);
      if (!value?.write) return { method, value: describeValue(value) };
      this.writer = value;
      return { method, type: value.constructor.name, value: describeValue(value.info) };
    } catch (error) {
      return { method, error: describeError(error) };
    }
  }

  /** Marks the end of what it has sent. An SDK may hand over data and streams by different ways. */
  async end({ mark }) {
    const me = this.room.localParticipant;
    await me.sendText(mark, { topic: 'end' });
    await me.publishData(encode(mark), { reliable: true, topic: 'end' });
  }

  /** Waits for these marks, for `count` messages and for its readers. Returns whether they came. */
  async settle({ marks, count }) {
    const isSettled = () =>
      marks.every((mark) => this.ends.has(`text ${mark}`) && this.ends.has(`data ${mark}`)) &&
      this.notes.heard.length >= count &&
      !this.notes.heard.some(({ isOpen }) => isOpen);
    for (const deadline = Date.now() + PATIENCE; !isSettled() && Date.now() < deadline;)
      await new Promise((resolve) => setTimeout(resolve, 5));
    return isSettled();
  }

  listed() {
    return [...this.room.remoteParticipants.keys()];
  }

  told() {
    return this.notes.told;
  }

  /** Hands over its notes, and begins new ones. */
  report() {
    const { notes } = this;
    this.notes = { results: [], heard: [], intercepted: [], told: [] };
    return notes;
  }
}
