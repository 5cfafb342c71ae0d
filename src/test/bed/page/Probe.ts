import type * as Core from '../../../../dist/core/types/src/core';
import type * as Sdk from '../sdk';
import type { Wire } from './Wire';
import {
  type Received,
  type RoomEventRecord,
  type Sent,
  describeFailure,
  numberIn,
  numbered,
} from './records';

export interface ProbeSetup {
  url: string;
  token: string;
  options: Sdk.RoomOptions;
  /** With no `key`, encryption is on but has nothing to encrypt with. */
  e2ee?: { workerUrl: string; key?: string };
  retry?: { delay: number; attempts: number };
  /** Whether the SDK in the page is the `./core` entry point. */
  core?: boolean;
}

export interface SendOptions extends Sdk.DataPublishOptions {
  size?: number;
}

/**
 * A participant inside its page: a room, and a record of all that the app was told.
 * Its functions are bound, so that a test can destructure them.
 */
export class Probe {
  /** A test may put another room in its place, or a proxy of it. */
  room: Sdk.Room;
  readonly keys?: Sdk.ExternalE2EEKeyProvider;
  readonly received: Received[] = [];
  readonly sent: Sent[] = [];
  /** Every room event but `dataReceived`. */
  readonly events: RoomEventRecord[] = [];
  /** Where a test keeps its own values from one call into the page to the next. */
  readonly notes: Record<string, any> = {};

  readonly numbered = numbered;
  readonly numberIn = numberIn;
  readonly describeFailure = describeFailure;
  private ticker?: number;

  constructor(
    readonly sdk: typeof Sdk,
    readonly wire: Wire,
    private readonly setup: ProbeSetup,
  ) {
    const options = { ...setup.options };
    if (setup.e2ee) {
      this.keys = new sdk.ExternalE2EEKeyProvider();
      options.encryption = { keyProvider: this.keys, worker: new Worker(setup.e2ee.workerUrl) };
    }
    const { retry } = setup;
    if (retry) {
      options.reconnectPolicy = {
        nextRetryDelayInMs: ({ retryCount }) => (retryCount < retry.attempts ? retry.delay : null),
      };
    }
    this.room = setup.core ? createCoreRoom(sdk, options) : new sdk.Room(options);
    for (const name of Object.values(sdk.RoomEvent)) {
      if (name === sdk.RoomEvent.DataReceived) continue;
      this.room.on(name as 'connected', (...args: unknown[]) => this.recordEvent(name, args));
    }
    this.room.on('dataReceived', (payload, participant, kind, topic, _encryption, identity) => {
      this.received.push({
        n: numberIn(payload),
        size: payload.length,
        participant: participant?.identity,
        identity,
        kind,
        topic,
        at: Date.now(),
      });
    });
  }

  async enableEncryption() {
    if (this.setup.e2ee?.key) await this.keys?.setKey(this.setup.e2ee.key);
    await this.room.setE2EEEnabled(true);
  }

  connect = (token = this.setup.token) =>
    this.room.connect(this.setup.url, token, { rtcConfig: { iceServers: [] } });

  /** Publishes the next numbered message, reliably by default. Never rejects: see the record. */
  send = async ({ size, ...options }: SendOptions = {}) => {
    const to = options.destinationIdentities ?? [];
    const record: Sent = { n: this.sent.length, to, state: 'pending' };
    this.sent.push(record);
    try {
      const payload = numbered(record.n, size);
      await this.room.localParticipant.publishData(payload, { reliable: true, ...options });
      record.state = 'resolved';
    } catch (error) {
      record.state = 'rejected';
      record.error = describeFailure(error);
    }
    return record;
  };

  startSending = (perSecond: number, options?: SendOptions) => {
    const interval = 1000 / perSecond;
    let due = performance.now();
    this.ticker = window.setInterval(() => {
      // A busy machine skips ticks; the rate holds all the same.
      for (const now = performance.now(); due <= now; due += interval) this.send(options);
    }, interval);
  };

  stopSending = () => window.clearInterval(this.ticker);

  /** Bytes that do not compress. */
  noise = (size: number) => {
    const bytes = new Uint8Array(size);
    for (let at = 0; at < size; at += 65536) crypto.getRandomValues(bytes.subarray(at, at + 65536));
    return bytes;
  };

  /** Why `promise` rejects; undefined if it resolves. */
  failureOf = (promise: Promise<unknown>) => promise.then(() => undefined, describeFailure);

  /** Resolves when the room next emits `name`. */
  next = (name: string) =>
    new Promise<void>((resolve) => this.room.once(name as 'connected', () => resolve()));

  private recordEvent(name: string, args: unknown[]) {
    const error = args.find((arg) => arg instanceof Error);
    const details = args.map((arg) => Object(arg));
    this.events.push({
      name,
      identity: details.map((arg) => arg.identity ?? arg.participantIdentity).find(Boolean),
      error: error && describeFailure(error),
      count: details[0]?.count,
      received: this.received.length,
      at: Date.now(),
    });
  }
}

function createCoreRoom(sdk: unknown, options: object) {
  const { createRoom, rpc } = sdk as typeof Core;
  return createRoom(options, [rpc]) as unknown as Sdk.Room;
}
