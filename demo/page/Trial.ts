import { type Build, ENDS, type End, type Ticket, type Visit } from '../api';
import { Call } from './Call';
import { Ledger } from './Ledger';
import type { Tick } from './frame/Client';
import type { Participant, Witness } from './frame/Participant';
import { openFrame } from './openFrame';
import { sleep } from './sleep';

const GREETINGS = 5;
const GREETING_GAP_MS = 200;
const NEWCOMER_STAY_MS = 5000;

/** A time during which the sender or the receiver was not connected. */
export interface Interruption {
  from: number;
  to?: number;
}

export interface ChatLine {
  text: string;
  /** What the sender's app knows. */
  tick: Tick;
  /** What really happened. */
  arrived: boolean;
}

/** One build's room: a sender, a receiver, and the record of what passed between them. */
export class Trial {
  readonly ledger = new Ledger();
  readonly interruptions: Interruption[] = [];
  readonly chat: ChatLine[] = [];
  readonly call: Call;
  ends?: Record<End, Participant>;

  constructor(readonly build: Build) {
    this.call = new Call(build);
  }

  async start(visit: Visit) {
    const [sender, receiver] = await Promise.all(
      ENDS.map((end) => this.open(visit[end][this.build], end)),
    );
    await Promise.all([sender.connect(), receiver.connect(), this.call.start(visit)]);
    while (!sender.knows('receiver') || !receiver.knows('sender')) await sleep(50);
    this.ends = { sender, receiver };
  }

  send() {
    this.ends?.sender.send(this.ledger.add('sender', performance.now()));
  }

  sendChat(text: string) {
    const line: ChatLine = { text, tick: 'queued', arrived: false };
    this.ends?.sender.chat(
      'receiver',
      this.chat.push(line) - 1,
      text,
      (tick) => (line.tick = tick),
    );
    this.call.type(text);
  }

  /** Lets someone join, speak the moment it is connected, and leave. */
  async welcome(ticket: Ticket) {
    const newcomer = await this.open(ticket, 'newcomer');
    try {
      await newcomer.connect();
      for (let i = 0; i < GREETINGS; i++) {
        newcomer.send(this.ledger.add(ticket.identity, performance.now()));
        await sleep(GREETING_GAP_MS);
      }
      await sleep(NEWCOMER_STAY_MS);
    } finally {
      await newcomer.leave();
    }
  }

  judge(now: number) {
    const calmSince = this.interruptions.length > 0 ? this.interruptions.at(-1)!.to : 0;
    if (calmSince !== undefined) this.ledger.giveUpOnOverdue(calmSince, now);
  }

  private async open(ticket: Ticket, role: End | 'newcomer') {
    const listens = role === 'receiver';
    const witness: Witness = {
      arrived: (n, named) => listens && this.ledger.arrive(n, named, performance.now()),
      chatArrived: (n) => (this.chat[n].arrived = true),
      gap: () => listens && this.ledger.announceGap(),
      failed: (n) => this.ledger.report(n),
      stateChanged: () => this.noteInterruption(),
    };
    return new (await openFrame(this.build)).Participant(ticket, witness);
  }

  private noteInterruption() {
    const calm = Object.values(this.ends ?? {}).every(({ state }) => state === 'connected');
    const current = this.interruptions.find(({ to }) => to === undefined);
    if (calm && current) current.to = performance.now();
    if (!calm && !current) this.interruptions.push({ from: performance.now() });
  }
}
