import type { Call, CallLine } from './Call';
import type { ChatLine, Trial } from './Trial';
import { find, setText } from './dom';
import type { Tick } from './frame/Client';

const TICKS: Record<Tick, string> = {
  queued: '… queued',
  sent: '✓ sent',
  accepted: '✓ at the server',
  confirmed: '✓✓ delivered',
  failed: '! reported',
};

const FATES = {
  coming: '…',
  heard: '',
  missing: '✕ never shown',
};

interface Row {
  text: string;
  note: string;
  style: string;
}

function chatRow({ text, tick, arrived }: ChatLine): Row {
  return tick === 'sent' && !arrived
    ? { text, note: `${TICKS.sent}, not there`, style: 'missing' }
    : { text, note: TICKS[tick], style: tick };
}

function callRow(line: CallLine): Row {
  if ('fate' in line) return { text: line.text, note: FATES[line.fate], style: line.fate };
  const { text, tick, isAnswered } = line;
  const note = `${TICKS[tick]}, ${isAnswered ? 'answered' : 'no answer'}`;
  return { text: `You: ${text}`, note, style: `typed ${tick}` };
}

function describeWait({ wait }: Call) {
  if (!wait) return '';
  const seconds = Math.round(((wait.to ?? performance.now()) - wait.from) / 1000);
  return `${wait.to === undefined ? 'waiting' : 'waited'} ${seconds} s`;
}

/** Lists only grow, and follow their newest row unless the reader has scrolled up. */
function showRows(list: HTMLElement, rows: Row[]) {
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 2;
  rows.forEach(({ text, note, style }, index) => {
    if (!list.children[index])
      list.append(find<HTMLTemplateElement>('#line').content.cloneNode(true));
    const item = list.children[index];
    setText(find('span', item), text);
    setText(find('small', item), note);
    item.className = style;
  });
  if (following) list.scrollTop = list.scrollHeight;
}

/** Shows one build's chat with its ticks, and its call with the agent. */
export class Conversations {
  private readonly element: HTMLElement;

  constructor(private readonly trial: Trial) {
    this.element = find(`#${trial.build} .conversations`);
  }

  updateText() {
    const { chat, call } = this.trial;
    const { transcript, caller } = call;
    showRows(find('.chat ol', this.element), chat.map(chatRow));
    showRows(find('.call ol', this.element), transcript.map(callRow));

    const status = find('.call b', this.element);
    const presence = call.hasBegun ? 'in the call' : 'not here yet';
    setText(status, caller?.sawAgentLeave ? 'seen to leave' : presence);
    status.classList.toggle('left', !!caller?.sawAgentLeave);
    const missing = transcript.filter((line) => 'fate' in line && line.fate === 'missing');
    setText(find('[data-count=missing]', this.element), missing.length);

    // Only the companion tells an agent of its user's presence.
    if (this.trial.build !== 'fork') return;
    const user = find('.presence [role=status]', this.element);
    setText(
      user,
      call.isAway ? 'User away' : call.wait ? 'User back' : 'Waits if the user is away',
    );
    user.classList.toggle('away', call.isAway);
    setText(find('.presence .wait', this.element), describeWait(call));
  }
}
