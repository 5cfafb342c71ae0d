import { expect } from 'chai';
import { Channel } from '../../room/core/send/Channel';

const BACKLOG = 500_000;

/** A channel like React Native's, whose counter retransmissions have taken past the backlog. */
function overcounted() {
  const channel = new Channel({ send() {}, bufferedAmount: () => 0 });
  channel.count(0, 0, 0);
  channel.write(new Uint8Array(BACKLOG));
  channel.count(1.2 * BACKLOG, 0, 1000);
  return channel;
}

/** Seconds of quiet until the backlog counts as transmitted, if consent checks go unanswered at first. */
function quietNeeded(stallSeconds: number) {
  const channel = overcounted();
  let seconds = 0;
  while (channel.drained < BACKLOG && seconds < 60) {
    seconds += 1;
    channel.count(1.2 * BACKLOG, Math.max(0, seconds - stallSeconds), 1000 + 1000 * seconds);
  }
  return seconds;
}

describe('a channel whose bufferedAmount does not rise', () => {
  it('believes a quarter of the byte counter while the link is busy', () => {
    expect(overcounted().drained).to.equal(0.3 * BACKLOG);
  });

  it('believes all of it after 4 s of quiet on a live path', () => {
    expect(quietNeeded(0)).to.equal(4);
  });

  it("sits out SCTP's backoff after a stall", () => {
    for (const stall of [2, 4, 6, 10])
      expect(quietNeeded(stall)).to.be.within(2 * stall + 2, 2 * stall + 4);
  });
});
