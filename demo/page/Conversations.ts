import type { SpokenLine } from './Call';
import type { ChatLine, Trial } from './Trial';
import { find, setText } from './dom';
import type { Tick } from './frame/Participant';

const TICKS: Record<Tick, string> = {
  queued: '… queued',
  sent: '✓ sent',
  accepted: '✓ at the server',
  confirmed: '✓✓ delivered',
  failed: '! reported',
};

const FATES: Record<SpokenLine['fate'], string> = {
  coming: '…',
  heard: '',
  fetched: '↻ fetched again',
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
    showRows(
      find('.call ol', this.element),
      transcript.map(({ text, fate }) => ({ text, note: FATES[fate], style: fate })),
    );

    const status = find('.call b', this.element);
    setText(status, caller?.sawAgentLeave ? 'seen to leave' : 'in the call');
    status.classList.toggle('left', !!caller?.sawAgentLeave);
    for (const name of ['fetched', 'missing']) {
      const count = transcript.filter(({ fate }) => fate === name).length;
      setText(find(`[data-count=${name}]`, this.element), count);
    }
  }
}
