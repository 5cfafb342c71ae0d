import type { CoreRoom } from '../../CoreRoom';
import type { Session } from '../../session/Session';
import { isLocalAudioTrack, isWeb } from '../../utils';
import { clock } from '../platform/clock';
import { decodeJwt } from '../platform/decodeJwt';

const UNLOAD_EVENTS = ['pagehide', 'beforeunload', 'freeze'];

/** The rooms of this page whose `disconnect()` is waiting for their data. */
const draining = /* @__PURE__ */ new Set<CoreRoom>();

/** Whether joining with this token would take the place that `room` has at the server. */
function displaces(token: string, room: CoreRoom): boolean {
  try {
    const { sub, video } = decodeJwt<{ sub?: string; video?: { room?: string } }>(token);
    return sub === room.localParticipant.identity && video?.room === room.name;
  } catch {
    // The token is malformed. The server will reject it with a better error.
    return false;
  }
}

/** The end of a room's connection: the drain, and the order of the last events. */
export class Leaving {
  private pendingDisconnect?: () => void;

  constructor(
    private readonly room: CoreRoom,
    private readonly session: () => Pick<Session<never>, 'needsDrain' | 'drain' | 'stop'>,
  ) {}

  get isDraining(): boolean {
    return draining.has(this.room);
  }

  /** Lets the app see its sends reject before `disconnect` tells it that the room is gone. */
  disconnectSoon(disconnect: () => void): void {
    this.pendingDisconnect = disconnect;
    // A connect() that the server has ended must be stopped before it tries another region.
    if (this.room.state === 'connecting') this.finishDisconnect();
    else clock.nextTask(() => this.finishDisconnect());
  }

  /**
   * The first step of `connect()`. Returns a promise only if another room with this identity is
   * still leaving: the server would throw out whichever of the two joined first.
   */
  beforeConnect(token: string): Promise<unknown> | undefined {
    this.finishDisconnect();
    const others = [...draining].filter((room) => displaces(token, room));
    if (!others.length) return undefined;
    return Promise.all(others.map(async (room) => (await room['disconnectLock'].lock())()));
  }

  /** The first step of `disconnect()`. Returns a promise only if there is something to wait for. */
  beforeDisconnect(stopTracks: boolean): Promise<void> | undefined {
    this.finishDisconnect();
    const { state } = this.room;
    // The app may call disconnect() from an unload handler of its own.
    const event = (globalThis as { event?: Event }).event?.type ?? '';
    const isUnloading = event === 'unload' || UNLOAD_EVENTS.includes(event);
    if (
      state === 'disconnected' ||
      state === 'connecting' ||
      isUnloading ||
      !this.session().needsDrain
    ) {
      this.stop();
      return undefined;
    }
    return this.drain(stopTracks);
  }

  /** Stops sending without a drain: the page is unloading, or there is nothing to wait for. */
  readonly stop = (): void => {
    // The engine of a room that never connected is kept for its first connect().
    if (this.room.state === 'disconnected') return;
    this.session().stop();
    this.room.engine?.reconnector().hangUp();
  };

  private async drain(stopTracks: boolean): Promise<void> {
    const { room } = this;
    const { localParticipant } = room;
    const events = isWeb() ? UNLOAD_EVENTS : [];
    draining.add(room);
    events.forEach((event) => window.addEventListener(event, this.stop));
    // A track published during the drain waits until it is over, and so belongs to the next
    // connection, as it would after upstream's immediate disconnect.
    localParticipant['republishPromise'] = room['disconnectLock'].lock().then((unlock) => {
      localParticipant['republishPromise'] = undefined;
      unlock();
    });
    try {
      // Unpublish media now, since only data is drained. The app may stop or reuse its tracks at
      // once.
      for (const { track } of [...localParticipant.trackPublications.values()]) {
        if (track) localParticipant.unpublishTrack(track, stopTracks).catch(() => {});
        if (stopTracks) track?.detach();
        // The room is about to close its audio context, and no longer knows of this track by then.
        else if (room['ownsAudioContext'] && isLocalAudioTrack(track))
          track.setAudioContext(undefined).catch(() => {});
      }
      await this.session().drain();
      room.engine?.reconnector().hangUp();
    } finally {
      events.forEach((event) => window.removeEventListener(event, this.stop));
      draining.delete(room);
    }
  }

  /**
   * Runs the deferred disconnect, early if the app reacts to a rejected send with `connect()` or
   * `disconnect()`.
   */
  private finishDisconnect(): void {
    const disconnect = this.pendingDisconnect;
    this.pendingDisconnect = undefined;
    disconnect?.();
  }
}
