import { BUILDS, type End } from '../api';
import { SCRIPT } from './Call';
import { Conversations } from './Conversations';
import { FaultLog } from './FaultLog';
import { type FaultName, Faults, OFFLINE_MS } from './Faults';
import { LATE_MS, LOST_MS } from './Ledger';
import { Panel } from './Panel';
import { Trial } from './Trial';
import { control, openVisit } from './controls';
import { find, setText } from './dom';

const MESSAGES_PER_SECOND = 5;
const SPEECH_MS = 1000;
/** How long after a button is pressed its fault is under way. */
const ONSET_MS = 200;
/** The timeline moves slowly, and drawing shares a thread with the participants. */
const FRAME_MS = 40;
const TEXT_UPDATE_MS = 250;

const trials = BUILDS.map((build) => new Trial(build));
const panels = trials.map((trial) => new Panel(trial));
const conversations = trials.map((trial) => new Conversations(trial));
const log = new FaultLog(trials);
let pausedAt: number | undefined;
let spoken = 0;

function showProblem({ message }: { message: string }) {
  setText(find('#problem'), message);
}

function setPaused(paused: boolean) {
  pausedAt = paused ? performance.now() : undefined;
  setText(find('#pause'), paused ? 'Resume' : 'Pause');
}

function draw() {
  panels.forEach((panel) => panel.draw(log.times, pausedAt ?? performance.now()));
  setTimeout(() => requestAnimationFrame(draw), FRAME_MS);
}

function updateText({ outage }: Faults) {
  trials.forEach((trial) => trial.judge(performance.now()));
  [...panels, ...conversations, log].forEach((view) => view.updateText());

  const button = find('[data-fault=offline]');
  const seconds = Math.ceil((outage ? outage.until - performance.now() : OFFLINE_MS) / 1000);
  setText(find('b', button), outage ? 'Come back online' : 'Go offline');
  setText(find('small', button), outage ? `Or wait ${seconds} s` : `No network for ${seconds} s`);
  button.classList.toggle('active', !!outage);
}

/** Both calls have had the same lines, so the next has one number in both. */
function speakInUnison(visit: string) {
  const calls = trials.map(({ call }) => call);
  if (!calls.every(({ hasBegun }) => hasBegun)) return;
  const text = SCRIPT[spoken++ % SCRIPT.length];
  const [n] = calls.map((call) => call.expect(text));
  control('say', { visit, n: String(n), text }).catch(showProblem);
}

function sendChat(text: string) {
  trials.forEach((trial) => trial.sendChat(text));
}

function submitChat(event: SubmitEvent) {
  event.preventDefault();
  const input = find<HTMLInputElement>('#compose input');
  sendChat(input.value);
  input.value = '';
}

async function press(button: HTMLElement, faults: Faults) {
  const fault = button.dataset.fault as FaultName;
  if (fault === 'offline' && faults.outage) return faults.endOutage();

  const end = find<HTMLInputElement>('[name=end]:checked').value as End;
  const title = find('b', button).textContent;
  showProblem({ message: '' });
  setPaused(false);
  log.add(fault, button.closest('#aimed') ? `${title} (${end})` : title);
  setTimeout(sendChat, ONSET_MS, `Typed during fault ${log.times.length}`);
  await faults.cause(fault, end);
}

async function start() {
  const { visit, ended } = await openVisit();
  const faults = new Faults(visit, trials);
  const buttons = document.querySelectorAll<HTMLButtonElement>('button:disabled');
  await Promise.all(trials.map((trial) => trial.start(visit))).catch(({ message }) => {
    throw new Error(
      `Could not connect: ${message}. The browser must allow WebRTC to 127.0.0.1, as Chrome does.`,
    );
  });

  const traffic = setInterval(() => {
    if (pausedAt === undefined) trials.forEach((trial) => trial.send());
  }, 1000 / MESSAGES_PER_SECOND);
  const speech = setInterval(() => {
    if (pausedAt === undefined) speakInUnison(visit.id);
  }, SPEECH_MS);
  const updates = setInterval(() => updateText(faults), TEXT_UPDATE_MS);
  for (const button of buttons) {
    button.disabled = false;
    if (button.dataset.fault) button.onclick = () => press(button, faults).catch(showProblem);
  }

  await ended;
  [traffic, speech, updates].forEach((timer) => clearInterval(timer));
  buttons.forEach((button) => (button.disabled = true));
  setPaused(true);
  showProblem({ message: 'The demo server has stopped. Run npm start and open the new address.' });
}

setText(find('#rate'), MESSAGES_PER_SECOND);
setText(find('#late-after'), LATE_MS);
setText(find('#lost-after'), LOST_MS / 1000);
find('#pause').onclick = () => setPaused(pausedAt === undefined);
find('#compose').onsubmit = submitChat;
find('#reset').onclick = () => location.reload();
draw();
start().catch(showProblem);
