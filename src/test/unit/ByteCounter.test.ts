import { expect } from 'chai';
import { ByteCounter } from '../../room/core/fallback/ByteCounter';

const BACKLOG = 500_000;

/** A counter that retransmissions have taken past the backlog. */
function overcounted() {
  const counter = new ByteCounter();
  counter.count({ bytes: 0, answers: 0, at: 0 }, 0);
  counter.count({ bytes: 1.2 * BACKLOG, answers: 0, at: 1000 }, BACKLOG);
  return counter;
}

/** Seconds of quiet until the backlog counts as transmitted, if consent checks go unanswered at first. */
function quietNeeded(stallSeconds: number) {
  const counter = overcounted();
  let seconds = 0;
  while (counter.atLeast < BACKLOG && seconds < 60) {
    seconds += 1;
    const answers = Math.max(0, seconds - stallSeconds);
    counter.count({ bytes: 1.2 * BACKLOG, answers, at: 1000 + 1000 * seconds }, BACKLOG);
  }
  return seconds;
}

describe('a channel whose bufferedAmount does not rise', () => {
  it('believes a quarter of the byte counter while the link is busy', () => {
    expect(overcounted().atLeast).to.equal(0.3 * BACKLOG);
  });

  it('believes all of it after 4 s of quiet on a live path', () => {
    expect(quietNeeded(0)).to.equal(4);
  });

  it("sits out SCTP's backoff after a stall", () => {
    for (const stall of [2, 4, 6, 10])
      expect(quietNeeded(stall)).to.be.within(2 * stall + 2, 2 * stall + 4);
  });
});
