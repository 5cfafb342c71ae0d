import type { Edit } from './plant';

/** Each bug, and a test that catches it: its file, and words from its title. */
export type Bugs = Record<string, [edit: Edit, file: string, title: string]>;

/** Edits to src/room, and tests in src/test/simulation. */
export const SIMULATION_BUGS: Bugs = {
  'a queue that is written while the path changes': [
    ['core/Delivery', ' && !this.isPathChanging', ''],
    'accepted',
    'however long it takes',
  ],
  'a revoked permission that writes nothing off': [
    ['core/Delivery', 'this.reports.writeOff();\n      this.queue.failAll', 'this.queue.failAll'],
    'found',
    'takes back a presumption',
  ],
  'no last Ack before the Bye': [
    ['core/Delivery', 'receiver.ackAll();', ''],
    'told',
    'has just left',
  ],
  'no Bye': [['core/Delivery', 'this.announcer.sayBye();', ''], 'told', 'right after a line'],
  'a backlog written before the roster is back': [
    ['core/Delivery', 'isNewRoom ? expected : missing', '[]'],
    'accepted',
    'others are back',
  ],
  'a queue that outlives the room': [
    ['core/Delivery', 'this.queue.failAll(DataDeliveryErrorReason.Disconnected);', ''],
    'random',
    'mixed rooms',
  ],
  'a history that is never pruned': [
    ['core/Delivery', 'this.history.prune(prover.certain);', ''],
    'random',
    'mixed rooms',
  ],
  'a drain that keeps quiet about a silent fork': [
    ['core/Delivery', 'if (isOwnChoice) reports.abandon', 'if (false) reports.abandon'],
    'repair',
    'names only that fork',
  ],
  'a replay to a server that drops no duplicate': [
    ['core/Delivery', 'if (!this.lastJoin?.keepsSequence) return;', ''],
    'accepted',
    'gets no replay',
  ],
  'a flush over frameless packets': [
    ['core/confirm/Flushes', 'numbering.lastUnframed(peer) > after', 'false'],
    'confirmed',
    'what went without a frame',
  ],
  'a flush that ignores an unresolved message': [
    ['core/confirm/Flushes', ' && n < (oldest?.frame.n ?? Infinity)', ''],
    'confirmed',
    'in doubt',
  ],
  'a flush that rests on a presumption that was taken back': [
    ['core/confirm/Flushes', 'if (!isDrain && !this.isAccepted(watch))', 'if (false)'],
    'found',
    'taken back while it waits',
  ],
  'acceptance presumed during a migration': [
    ['core/confirm/Prover', 'n <= this.accepted || this.isMigrationPossible', 'n <= this.accepted'],
    'accepted',
    'however long it takes',
  ],
  'a barrier from before the replay': [
    [
      'core/confirm/Prover',
      'awaitsReplay = true;\n    this.barrier = undefined;',
      'awaitsReplay = true;',
    ],
    'found',
    'first copies',
  ],
  'a barrier that skips the buffer': [
    ['core/confirm/Prover', 'if (channel.drained < barrier.offset)', 'if (false)'],
    'accepted',
    'left the buffer',
  ],
  'a lost session whose packets are not reported': [
    ['core/confirm/Prover', 'return messages;', 'return [];'],
    'random',
    'mixed rooms',
  ],
  'a tick for frameless packets': [
    ['core/confirm/Reports', 'isUnframed: !isFramed', 'isUnframed: false'],
    'confirmed',
    'Ack of a later one',
  ],
  'a report that leaves out one who lacks the message': [
    ['core/confirm/Reports', 'identities: lacking,', 'identities: lacking.slice(-1),'],
    'found',
    'two looks',
  ],
  'an Ack for a stream that still waits for its handler': [
    ['core/confirm/Watches', '(watch.isDrain || !touches(waiting, after, last))', 'true'],
    'confirmed',
    'late handler has read',
  ],
  'time offline that is held against a fork': [
    ['core/confirm/Watches', 'peer.advancedAt, context.uplinkChangedAt)', 'peer.advancedAt)'],
    'confirmed',
    'time offline',
  ],
  'a confirmation that is taken for granted': [
    ['core/confirm/Watches', 'if (receivedUpTo >= last && (watch', 'if (peer.epoch && (watch'],
    'random',
    'mixed rooms',
  ],
  'acceptance presumed as soon as the transport is sampled': [
    ['core/fallback/Presumption', 'return accepted;', 'return n;'],
    'accepted',
    'never left',
  ],
  "a stock sender's jump that is always a gap": [
    [
      'core/fallback/StockGaps',
      'isJump && (suspectUntil || context.uplink === UplinkState.Down)',
      'isJump',
    ],
    'agents',
    'long after a reconnect',
  ],
  "a SID under another's identity": [
    ['core/peers/Roster', ' && (this.owners.get(sid) ?? identity) === identity', ''],
    'told',
    'puts a frame',
  ],
  'repair from before the asker joined': [
    ['core/peers/Roster', 'peer.floor ?? Infinity,', '0,'],
    'random',
    'mixed rooms',
  ],
  'a gap that counts one too many': [
    [
      'core/receive/ReorderBuffer',
      'isCounted ? end - this.have :',
      'isCounted ? end - this.have + 1 :',
    ],
    'repair',
    'counted gap',
  ],
  "no gap after a newcomer's first packet": [
    [
      'core/receive/ReorderBuffer',
      'const { kind, n } = frame;\n    this.isAnchored = true;',
      'const { kind, n } = frame;',
    ],
    'found',
    'and loses the rest',
  ],
  'a receiver that does not drop what it already has': [
    ['core/receive/ReorderBuffer', 'if (frame.n <= this.have) {', 'if (false) {'],
    'random',
    'lose nothing',
  ],
  'frames for an earlier page that the next one takes': [
    ['core/receive/Receiver', 'if (!frame.to || frame.to === context.epoch)', ''],
    'told',
    'page before it',
  ],
  'no question to a fork that was taken for a stock peer': [
    ['core/receive/Receiver', 'if (!wasFork) this.reports.recognised(peer);', ''],
    'found',
    'after it was taken for a stock peer',
  ],
  'an Ack over a hole taken as acceptance': [
    ['core/receive/Receiver', 'if (!isLastIn(holes) || isLastIn(dropped))', ''],
    'accepted',
    'had to skip',
  ],
  'no tip after the last message': [
    ['core/repair/Announcer', 'if (!isFramed) return;', 'return;'],
    'repair',
    'never heard',
  ],
  'a repair of what was directed to others': [
    ['core/repair/Repairer', ' && isFor(message.audience, peer)', ''],
    'repair',
    'envelope',
  ],
  'an aborted message that is repaired': [
    ['core/repair/Repairer', ' && !isWithdrawn', ''],
    'requests',
    'caller is offline',
  ],
  'a verdict that rests on bufferedAmount alone': [
    ['core/send/Channel', 'this.counter.atLeast;', 'this.offset;'],
    'accepted',
    'React Native',
  ],
  'eviction of a packet in flight': [
    ['core/send/History', 'if (this.first > settled) return false;', ''],
    'accepted',
    'make room',
  ],
  'broadcasts that do not tag earlier directed messages': [
    ['core/send/Numbering', 'frame.tags = tags.sort()', 'tags.sort()'],
    'random',
    'lose nothing',
  ],
  'an aborted message that is replayed': [
    ['core/send/Transmitter', 'return !message.origin.isWithdrawn;', 'return true;'],
    'requests',
    'once it is aborted',
  ],
  'an expired message that is replayed': [
    ['core/send/Transmitter', 'if (this.context.now < this.history.expiryOf(message))', ''],
    'told',
    'too old to replay',
  ],
  'a resume that replays nothing': [
    ['core/send/Transmitter', 'this.replayFrom = Math.max(1, this.base + 1);', ''],
    'random',
    'mixed rooms',
  ],
  "a deadline by the caller's own clock": [
    ['core/send/deadline', 'callee.clockAt(origin.deadline)', 'Math.floor(origin.deadline)'],
    'requests',
    'caller is offline',
  ],
  'a stock reader that is not cut off': [
    [
      'session/Call',
      "this.port.driver.handle({ type: 'sendControl', bytes, destinations: [identity] });",
      '',
    ],
    'told',
    'hide a lost chunk',
  ],
  'a broken stream whose readers are not ended': [
    ['session/Call', 'driver.later(() => retrySend(abortTrailer(header)))', 'header'],
    'confirmed',
    'stream that broke',
  ],
  'a flush that ignores a failure': [
    ['session/Call', 'if (!failure.isAccepted && this.order)', 'if (false)'],
    'confirmed',
    'fails while it waits',
  ],
  'a flush that does not wait for work under way': [
    ['session/Flusher', 'if (flush.lastWork >= this.oldestWork) break;', ''],
    'confirmed',
    'still being read',
  ],
  "a gap that leaves an id's first try standing": [
    ['session/Dispatcher', 'this.deduplicator.interrupt(identity, this.driver.context.now);', ''],
    'confirmed',
    'whole attachment',
  ],
  'a waiting stream that outlives a gap': [
    ['session/Dispatcher', 'if (waiter.packets[0].identity === identity) this.drop(waiter);', ''],
    'confirmed',
    'chunk is lost',
  ],
  "a packet that does not wait for its sender's name": [
    ['session/ReceiveQueue', 'if (clock.now() < queue.deadline) return true;', ''],
    'told',
    'distant fork',
  ],
  'undecrypted packets dropped at the end': [
    [
      'session/ReceiveQueue',
      'if (!item.packet) item.notice ??=',
      'if (!item.packet && !item.notice) return true; if (!item.packet) item.notice ??=',
    ],
    'told',
    'being decrypted',
  ],
  'a confirmation of what could not be decrypted': [
    [
      'session/ReceiveQueue',
      'disposition: Disposition.ReportedLost',
      'disposition: Disposition.Delivered',
    ],
    'confirmed',
    'be decrypted',
  ],
  "a barrier's answer from before a reconnect": [
    ['session/Uplink', 'isAnswered && !signal.aborted', 'isAnswered'],
    'accepted',
    'channel before',
  ],
  'a message that takes its place only once it is encrypted': [
    [
      'session/SendPipeline',
      'void this.encrypt(message, plaintext);',
      "this.driver.handle({ type: 'withdraw', message }); void this.cipher.encrypt(plaintext).then((bytes) => ((message.state = MessageState.New), this.submit(message, bytes)));",
    ],
    'random',
    'lose nothing',
  ],
  'an id that ignores the content': [
    ['session/Deduplicator', 'frame!.id! - digest', 'frame!.id!'],
    'confirmed',
    'same content',
  ],
  'a broken stream that keeps its id': [
    [
      'session/Deduplicator',
      'if (!isTaken || isAbort) begun.delete(key);',
      'if (!isTaken || isAbort) seen.set(key, now + REMEMBER_IDS);',
    ],
    'confirmed',
    'stream that broke',
  ],
  'a repeated message id that is delivered again': [
    ['session/Deduplicator', 'seen.set(key, now + REMEMBER_IDS);', 'seen.size;'],
    'random',
    'lose nothing',
  ],
  'no report for a stock reader': [
    ['session/Session', 'call.rejoined()', 'call'],
    'told',
    'was reading',
  ],
  'a status that takes an Ack for granted': [
    ['session/Status', 'hasIt ? left - 1 : UNCONFIRMED', 'left - 1'],
    'random',
    'mixed rooms',
  ],
  'a reconnect that gives up while the room still waits': [
    ['reconnect/RetryBudget', 'Math.max(upstreamLeft, roomLeft)', 'upstreamLeft'],
    'reconnect',
    'gives up after',
  ],
  'time asleep that counts towards giving up': [
    ['reconnect/RetryBudget', 'Math.min(elapsed, this.options.dialTimeout)', 'elapsed'],
    'reconnect',
    'page was asleep',
  ],
};

/** Edits to src, and tests in src/test/agent. */
export const AGENT_BUGS: Bugs = {
  "a flush that takes the page's receipt for granted": [
    ['agent/LinkedPage', 'return link.hasDelivered(last);', 'return true;'],
    'flush',
    'names only the pages',
  ],
  'a link that takes a frame out of order': [
    ['room/link/Link', 'n === this.have + 1', 'n > this.have'],
    'link',
    'once and in order',
  ],
  'a link that confirms what the app refused': [
    ['room/link/Link', "? 'refused' : 'taken'", "? 'taken' : 'taken'"],
    'page/toAgent',
    'no agent takes',
  ],
  'link frames that are not encrypted': [
    ['room/session/agent/Links', 'isSecret || cipher.isEnabled()', 'isSecret'],
    'page/toAgent',
    'encrypts every frame',
  ],
  'a repair in the clear of what was published encrypted': [
    ['room/session/agent/Links', 'isSecret || cipher.isEnabled()', 'cipher.isEnabled()'],
    'page/toAgent',
    'encrypts the repair',
  ],
  "a participant that is no agent and speaks in another's name": [
    ['room/session/agent/FromAgent', 'this.port.isAgent()', 'true'],
    'page/fromAgent',
    'only an agent speak',
  ],
  "both copies of an agent's broadcast delivered": [
    ['room/session/agent/FromAgent', 'isCopy && this.claimCopy(packet!)', 'false'],
    'page/fromAgent',
    'each broadcast once',
  ],
  'a link that the agent abandons, with no gap': [
    ['room/session/agent/Links', 'agent.isCutShort = agent.sids.has(sid);', ''],
    'page/toAgent',
    'starts another link',
  ],
  'an RPC answered by a page that was not called': [
    ['agent/Rpc', 'if (call?.peer === peer) call.settle', 'call?.settle'],
    'rpc',
    'page that was called',
  ],
  'a repeated message id that the Node companion delivers again': [
    ['agent/FromPage', '.seen.has(id)', '.seen.has(-1)'],
    'receiving',
    'repeated messageId',
  ],
  'chat that is confirmed while it waits for its handler': [
    ['agent/FromPage', 'this.confirmWhenTaken(message, copy.item!)', 'this.remember(message)'],
    'copies',
    'named late',
  ],
  'a Node companion that gives up on a page too soon': [
    ['agent/Companion', '1000 * room.departureTimeout', 'room.departureTimeout'],
    'companion',
    'warns once of a page',
  ],
  'a page that counts as back on beats out of a buffer': [
    ['agent/Presence', '< ON_TIME', '< Infinity'],
    'presence',
    'by the vectors',
  ],
  'a hold that the framework undoes': [
    ['agent/SpeechHold', 'if (!this.isOurs)', ''],
    'presenceTracker',
    'undo the hold',
  ],
};

/** Edits to python/livekit_reliable, and tests in python/tests. */
export const PYTHON_BUGS: Bugs = {
  "a flush that takes the page's receipt for granted": [
    ['_linked_page', 'return link.has_delivered(last)', 'return True'],
    'flush',
    'names_only_the_pages',
  ],
  'a link that takes a frame out of order': [
    ['_link', 'frame.n == self._have + 1', 'frame.n > self._have'],
    'vectors',
    'conversations',
  ],
  'a companion that gives up on a page too soon': [
    ['_linked_page', 'max(_LONGEST_RETRY,', 'min(_LONGEST_RETRY,'],
    'companion',
    'stays_away',
  ],
  'a page that counts as back on beats out of a buffer': [
    ['_presence', '< _ON_TIME', '< inf'],
    'presence',
    'the_rule',
  ],
  'an RPC answered by a page that was not called': [
    ['_rpc', 'response.request_id)) and call.peer is peer', 'response.request_id))'],
    'rpc',
    'page_that_was_called',
  ],
  'a hold that outlasts the session': [
    ['_speech_hold', 'is_held and not self._is_closing', 'is_held'],
    'presence_tracker',
    'before_the_session_ends',
  ],
};
