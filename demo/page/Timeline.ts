import { type Message, OUTCOMES } from './Ledger';
import type { Trial } from './Trial';

const PIXELS_PER_SECOND = 12.5;
const SHORTEST_SPAN_MS = 15_000;
const STROKE = 1.75;
const TICK_MS = 10_000;
/** The delay at which a bar fills its row. */
const FULL_DELAY_MS = 5000;
/** The bands for fault numbers and for the time axis. `--band` in the style sheet matches. */
const BAND = 22;

/** Draws a stroke for each message: across by when it was sent, in the row of its outcome. */
export class Timeline {
  private readonly pen: CanvasRenderingContext2D;
  private readonly style: CSSStyleDeclaration;
  private width = 0;
  private height = 0;
  private now = 0;

  constructor(private readonly canvas: HTMLCanvasElement) {
    this.pen = canvas.getContext('2d')!;
    this.style = getComputedStyle(canvas);
  }

  draw({ ledger, interruptions }: Trial, faultTimes: number[], now: number) {
    this.now = now;
    this.clear();
    this.use('shade');
    for (const { from, to = now } of interruptions) {
      this.pen.fillRect(this.x(from), BAND, this.x(to) - this.x(from), this.height - 2 * BAND);
    }
    this.drawAxis();
    faultTimes.forEach((at, index) => this.drawFault(index + 1, this.x(at)));
    for (let n = ledger.messages.length - 1; n >= 0; n--) {
      if (ledger.messages[n].sentAt < now - this.span) break;
      this.drawMessage(ledger.messages[n]);
    }
  }

  private get span() {
    return Math.max(SHORTEST_SPAN_MS, (this.width / PIXELS_PER_SECOND) * 1000);
  }

  private x(time: number) {
    return this.width * (1 - (this.now - time) / this.span);
  }

  private use(colour: string) {
    this.pen.fillStyle = this.style.getPropertyValue(`--${colour}`);
  }

  private clear() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `12px ${this.style.fontFamily}`;
    this.pen.textBaseline = 'middle';
  }

  private drawAxis() {
    this.use('muted');
    for (let age = 0; age < this.span; age += TICK_MS) {
      const x = this.x(this.now - age);
      this.pen.textAlign = age === 0 ? 'right' : 'center';
      if (x > BAND) this.pen.fillText(age ? `−${age / 1000} s` : 'now', x, this.height - BAND / 2);
    }
  }

  private drawFault(number: number, x: number) {
    this.use('ink');
    this.pen.fillRect(x - 0.5, BAND / 2, 1, this.height - 1.5 * BAND);
    this.pen.beginPath();
    this.pen.arc(x, BAND / 2 - 1, 9, 0, 2 * Math.PI);
    this.pen.fill();
    this.use('card');
    this.pen.textAlign = 'center';
    this.pen.fillText(String(number), x, BAND / 2);
  }

  private drawMessage({ outcome, sentAt, delay = this.now - sentAt }: Message) {
    const row = (this.height - 2 * BAND) / OUTCOMES.length;
    const floor = BAND + row * (OUTCOMES.indexOf(outcome) + 1) - 6;
    const showsDelay = outcome === 'late' || outcome === 'waiting';
    const share = showsDelay ? Math.sqrt(Math.min(1, Math.max(0, delay) / FULL_DELAY_MS)) : 1;
    this.use(outcome);
    this.pen.fillRect(this.x(sentAt) - STROKE / 2, floor, STROKE, -(row - 12) * share);
  }
}
