import { Path } from './Path';
import { SignalProxy } from './SignalProxy';
import { UdpRelay } from './UdpRelay';
import { LOOPBACK } from './ports';
import { sleep } from './until';

/**
 * One participant's network. The participant connects to `url`, and its page calls
 * `rerouteCandidates(server.port, link.relayPort)`.
 */
export class Link {
  private constructor(
    readonly url: string,
    readonly relayPort: number,
    /** Peer-connection packets towards the server. */
    readonly up: Path,
    /** Peer-connection packets from the server. */
    readonly down: Path,
    readonly signal: SignalProxy,
    private readonly relay: UdpRelay,
  ) {}

  static async open(serverPort: number, seed = 1) {
    const [up, down] = [new Path(seed), new Path(~seed)];
    const relay = new UdpRelay(serverPort, up, down);
    const relayPort = await relay.open();
    const signal = new SignalProxy(serverPort);
    return new Link(`ws://${LOOPBACK}:${await signal.open()}`, relayPort, up, down, signal, relay);
  }

  /** Sets the one-way delay, in ms, or the loss of peer-connection packets in both directions. */
  shape(settings: { delay?: number; loss?: number }) {
    Object.assign(this.up, settings);
    Object.assign(this.down, settings);
  }

  /** Delays signalling and the peer connections alike. */
  setRoundTrip(ms: number) {
    for (const path of [this.up, this.down, this.signal.up, this.signal.down]) path.delay = ms / 2;
  }

  /** Narrows the way to the server, as a mobile or DSL uplink does. `Infinity` lifts the limit. */
  limitUplink(bytesPerSecond: number) {
    this.up.rate = bytesPerSecond;
  }

  /** Takes the whole network away until {@link restore}. */
  cut() {
    this.up.blocked = this.down.blocked = this.signal.refusing = true;
    this.signal.drop();
  }

  /** As in a lift: every packet vanishes until {@link restore}, and no connection is closed. */
  enterDeadZone() {
    this.up.blocked = this.down.blocked = this.signal.vanishing = true;
  }

  /** As from Wi-Fi to mobile: every open connection goes silent for good, and new ones work. */
  switchPath() {
    this.signal.silence();
    this.relay.silence();
  }

  /** As a home router may: the UDP flows of now go silent for good, and new ones work. */
  forgetUdp() {
    this.relay.silence();
  }

  restore() {
    this.up.blocked = this.down.blocked = this.signal.refusing = this.signal.vanishing = false;
  }

  async outage(ms: number) {
    this.cut();
    await sleep(ms);
    this.restore();
  }

  async deadZone(ms: number) {
    this.enterDeadZone();
    await sleep(ms);
    this.restore();
  }

  close() {
    this.signal.close();
    this.relay.close();
  }
}
