import { BUILDS, type End, type Report } from '../api';
import { Conversations } from './Conversations';
import { FaultLog } from './FaultLog';
import { type FaultName, Faults, OFFLINE_MS } from './Faults';
import { LATE_MS, LOST_MS } from './Ledger';
import { Panel } from './Panel';
import { Trial } from './Trial';
import { control, openVisit } from './controls';
import { find, setText } from './dom';

const MESSAGES_PER_SECOND = 5;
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
let isSpeaking = false;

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

/** The agents begin together, once both can be heard, and follow the Pause button. */
function steerSpeech(visit: string) {
  const shouldSpeak = pausedAt === undefined && trials.every(({ call }) => call.hasBegun);
  if (shouldSpeak === isSpeaking) return;
  isSpeaking = shouldSpeak;
  control('speech', { visit, action: shouldSpeak ? 'play' : 'pause' }).catch(showProblem);
}

function noteReport(report: Report) {
  trials.find(({ build }) => build === report.build)?.call.note(report);
}

function listen() {
  const { value } = find<HTMLInputElement>('[name=listen]:checked');
  trials.forEach(({ build, call }) => call.caller?.listen(build === value));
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
  const { visit, ended } = await openVisit(noteReport);
  const faults = new Faults(visit, trials);
  const buttons = document.querySelectorAll<HTMLButtonElement>('button:disabled');
  await Promise.all(trials.map((trial) => trial.start(visit))).catch(({ message }) => {
    throw new Error(
      `Could not connect: ${message}. The browser must allow WebRTC to 127.0.0.1, as Chrome does.`,
    );
  });

  listen();
  const traffic = setInterval(() => {
    if (pausedAt === undefined) trials.forEach((trial) => trial.send());
  }, 1000 / MESSAGES_PER_SECOND);
  const speech = setInterval(() => steerSpeech(visit.id), TEXT_UPDATE_MS);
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
find('#listen').onchange = listen;
find('#compose').onsubmit = submitChat;
find('#reset').onclick = () => location.reload();
draw();
start().catch(showProblem);
