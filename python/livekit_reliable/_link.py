"""The twin of src/room/link/Link.ts, which explains its fields. Both run the same test vectors."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from math import floor, inf
from typing import Callable, Literal, NamedTuple

from ._ack_window import MAX_WINDOW, AckWindow
from ._frame import ACK, CLOSE, DATA, MAX_RANGES, PROBE, Flag, Form, Frame

MiB = 1024 * 1024

MAX_MESSAGE = 8 * MiB
MAX_BACKLOG = 64 * MiB
MAX_PIECE = 16_000
OVERHEAD = 256
# Acks pace the peer's streams, so every second chunk gets one.
_ACK_AFTER_BYTES = 16 * 1024
# A message with a deadline is late if it took this much longer to come than the fastest frame.
_LATE = 1000
_PROBE_INTERVAL = 1000
_RESYNC_INTERVAL = 250
_MAX_DRIFT = 0.001


# What the peer's app has made of a message that the peer has.
Outcome = Literal["waiting", "taken", "refused"]


@dataclass
class Message:
    # An encoded `DataPacket`, unless `form` says otherwise.
    packet: bytes = b""
    form: Form = Form.PACKET
    # For the forms that concern a plain stream: its number, and a count of its bytes.
    stream: int = 0
    size: int = 0
    deadline: float | None = None
    # Not sent. `is_directed` is set if it holds something of the app's, and `topic` if the app
    # should be told when the page drops it.
    is_directed: bool | None = None
    topic: str | None = None


class Delivered(NamedTuple):
    n: int
    packet: bytes
    form: int
    stream: int
    size: int
    id: int
    part: int
    deadline: float


@dataclass
class _Entry:
    piece: bytes
    # Set on a message's last piece.
    message: Message | None
    # The cost of all pieces up to and including this one.
    end: int
    written_at: float = -inf


class Link:
    """One end of an ordered, exactly-once channel, over one that may lose or repeat frames.

    Frames and the time go in, and `poll` gives what to write. A reader keeps nothing that is out
    of order: it names the round in which it saw a jump, and the writer goes back.
    """

    def __init__(
        self,
        link_id: int,
        ack_delay: float,
        now: float,
        on_acked: Callable[[Message, Outcome], None] = lambda *_: None,
    ) -> None:
        self.id = link_id
        self.end: str | None = None
        self.is_suspended = False
        self.is_resyncing = False
        self.quiet_since = self.moved_at = now
        self.is_expecting = False
        self.flags = self.peer_flags = 0
        self._on_acked = on_acked
        self._written = 0
        self._ack_delay = ack_delay
        self._acked = 0
        self._entries: deque[_Entry] = deque()
        self.waiting: dict[int, Message] = {}
        self._window = AckWindow()
        self._round = 1
        self._cost = self._acked_cost = 0
        self._have = self._known = self._lost_round = 0
        self._is_peer_busy = False
        self._pieces: list[bytes] = []
        self._pieces_size = self._unacked_bytes = self._new_holes = 0
        self._held: set[int] = set()
        self._holes: list[int] = []
        self._ack_at = self._probe_at = inf
        self._offset, self._offset_at = -inf, 0.0
        self._usual_delay = 0.0

    @property
    def backlog(self) -> int:
        return self._cost - self._acked_cost

    @property
    def is_waiting(self) -> bool:
        return self.is_resyncing or self.is_suspended or bool(self._entries or self.waiting)

    @property
    def has_gap(self) -> bool:
        """Whether the peer has sent something that we lack."""
        return self._have < self._known

    @property
    def is_caught_up(self) -> bool:
        """Whether, as of its last frame, the peer has no link message that we lack."""
        return not self.has_gap and not self._is_peer_busy

    @property
    def has_room(self) -> bool:
        """Whether a stream may send its next chunk. What is sent after that waits behind it."""
        return self.backlog < self._window.size

    @property
    def wake_at(self) -> float:
        return inf if self.end or self.is_suspended else min(self._ack_at, self._probe_at)

    @property
    def last_number(self) -> int:
        """The number that the last message so far has, or will have."""
        return self._acked + len(self._entries)

    def has_delivered(self, last: int) -> bool:
        """Whether the peer has all up to this number, and the plain bytes that those count."""
        is_reading = any(n <= last and message.stream for n, message in self.waiting.items())
        return self._acked >= last and not is_reading

    def unacked(self) -> list[Message]:
        return [entry.message for entry in self._entries if entry.message]

    def send(self, message: Message, now: float) -> None:
        if self.end:
            return
        self._begin_waiting(now)
        if not self.backlog:
            self.moved_at = now
            self._window.restart(now)
        packet = message.packet
        for at in range(0, len(packet) or 1, MAX_PIECE):
            piece = packet[at : at + MAX_PIECE]
            self._cost += len(piece) + OVERHEAD
            is_last = at + MAX_PIECE >= len(packet)
            self._entries.append(_Entry(piece, message if is_last else None, self._cost))
        if self.backlog > MAX_BACKLOG:
            self.end = "overflow"

    def suspend(self, now: float) -> None:
        self._begin_waiting(now)
        self.is_suspended = True
        # A machine that slept may have stopped its clock.
        self._offset = -inf

    def resync(self, now: float) -> None:
        """After a reconnect, probes until the peer answers, so both ends learn what was lost."""
        self._begin_waiting(now)
        self.is_suspended = False
        self.is_resyncing = True
        self._probe_at = now

    def probe(self, now: float) -> None:
        """Asks the peer for an ack."""
        self._probe_at = now

    def handle(self, frame: Frame, now: float) -> Delivered | None:
        """Returns the message that this frame completes. Raises if the frame cannot be right."""
        if self.end:
            return None
        if frame.kind != DATA:
            self._handle_ack(frame, now)
        if self.is_suspended:
            self.resync(now)
        self.quiet_since = now
        self._known = max(self._known, frame.n)
        self._is_peer_busy = bool(frame.flags & Flag.BUSY)
        delay = self._read_clock(frame.clock, now) if frame.clock else 0
        if frame.kind == CLOSE:
            self.end = "closed by the peer"
        elif frame.kind == PROBE:
            self._ack_at = now
        elif frame.kind == DATA and frame.n == self._have + 1:
            if not frame.expires or delay <= self._usual_delay + _LATE:
                return self._handle_piece(frame, now)
            # Its sender may have withdrawn it meanwhile, and says so if it has to write it again.
            self._usual_delay = delay
        if frame.n <= self._have or self.end:
            return None
        if frame.round != self._lost_round:
            self._ack_at = now
        self._lost_round = frame.round
        return None

    def hold(self, n: int) -> None:
        """Message `n` is not with the app yet. Call it on delivery, and `settle` later."""
        self._held.add(n)

    def settle(self, n: int, is_taken: bool, now: float) -> None:
        self._held.discard(n)
        self._ack_at = min(self._ack_at, now + self._ack_delay)
        self._new_holes += not is_taken and _add(self._holes, n)
        # Ack before the list of holes overflows, since merged ranges would cover delivered
        # messages.
        if self._new_holes >= MAX_RANGES // 2:
            self._ack_at = now

    def poll(self, now: float) -> Frame | None:
        """The next frame to write, if any."""
        if self.end or self.is_suspended:
            return None
        if now < self.wake_at:
            return self._next_piece(now)
        return self.control(PROBE if now >= self._probe_at else ACK, now)

    def control(self, kind: int, now: float) -> Frame:
        """Builds an ack, probe or close frame with this end's state. `CLOSE` ends the link."""
        self._ack_at, self._unacked_bytes, self._new_holes = inf, 0, 0
        waiting: list[int] = []
        for n in sorted(self._held):
            _add(waiting, n)
        if kind == PROBE:
            self._probe_at = now + (_RESYNC_INTERVAL if self.is_resyncing else _PROBE_INTERVAL)
        if kind == CLOSE:
            self.end = self.end or "closed"
        return Frame(
            self.id,
            kind,
            self.last_number if kind == CLOSE else self._written,
            self._round,
            have=self._have,
            lost=self._lost_round,
            clock=_to_clock(now),
            flags=self.flags | self._busy_flag,
            waiting=tuple(waiting),
            holes=tuple(self._holes),
        )

    @property
    def _busy_flag(self) -> int:
        has_more = self.is_expecting or self._written < self.last_number
        return Flag.BUSY if has_more else 0

    def _begin_waiting(self, now: float) -> None:
        if not self.is_waiting:
            self.quiet_since = now

    def _next_piece(self, now: float) -> Frame | None:
        if self._written - self._acked >= len(self._entries):
            return None
        entry = self._entries[self._written - self._acked]
        # A loss wastes all that was written behind it, so that is bounded.
        if entry.end > self._acked_cost + MAX_WINDOW:
            return None
        self._probe_at = min(self._probe_at, now + _PROBE_INTERVAL)
        message = entry.message or Message()
        frame = Frame(self.id, DATA, self._written + 1, self._round)
        # A message that is past its deadline is withdrawn: its frame has no piece and no form.
        if message.deadline is None or message.deadline > now:
            frame = frame._replace(
                piece=entry.piece,
                more=int(not entry.message),
                form=message.form,
                stream=message.stream,
                size=message.size,
            )
        if message.deadline is not None and message.deadline > now:
            # A deadline waits until we know the peer's clock, which any ack tells.
            if self._offset == -inf:
                return None
            expires = _to_clock(message.deadline + self._offset)
            frame = frame._replace(expires=expires, clock=_to_clock(now))
        if entry.written_at == -inf:
            entry.written_at = now
        self._written += 1
        return frame._replace(flags=self._busy_flag)

    def _read_clock(self, clock: int, now: float) -> float:
        """Returns how much longer than the fastest frame this one took to come."""
        drifted = self._offset - _MAX_DRIFT * (now - self._offset_at)
        self._offset, self._offset_at = max(clock - now, drifted), now
        delay = self._offset - (clock - now)
        self._usual_delay = min(self._usual_delay, delay)
        return delay

    def _handle_ack(self, frame: Frame, now: float) -> None:
        def outcome_of(n: int) -> Outcome:
            if _covers(frame.waiting, n):
                return "waiting"
            return "refused" if _covers(frame.holes, n) else "taken"

        entries, have = self._entries, frame.have
        if have > self._acked + len(entries):
            raise ValueError("an ack for what was never sent")
        if have < self._acked:
            return
        is_progress = have > self._acked or self.is_resyncing
        self.is_resyncing, self.peer_flags = False, frame.flags
        for n in [n for n in self.waiting if outcome_of(n) != "waiting"]:
            self._on_acked(self.waiting.pop(n), outcome_of(n))
        while self._acked < have:
            entry = entries.popleft()
            self._window.acked(entry.end - self._acked_cost, now - entry.written_at, now)
            self._acked, self._acked_cost, self.moved_at = self._acked + 1, entry.end, now
            if entry.message:
                outcome = outcome_of(self._acked)
                if outcome == "waiting":
                    self.waiting[self._acked] = entry.message
                self._on_acked(entry.message, outcome)
        if frame.lost == self._round:
            self._round += 1
            self._written = self._acked
        self._written = max(self._written, self._acked)
        if not entries and not self.waiting:
            self._probe_at = inf
        elif is_progress:
            self._probe_at = now + _PROBE_INTERVAL

    def _handle_piece(self, frame: Frame, now: float) -> Delivered | None:
        self._have += 1
        self._unacked_bytes += len(frame.piece) + OVERHEAD
        is_urgent = self._unacked_bytes >= _ACK_AFTER_BYTES
        self._ack_at = min(self._ack_at, now if is_urgent else now + self._ack_delay)
        self._pieces_size += max(len(frame.piece), OVERHEAD)
        fits = self._pieces_size <= MAX_MESSAGE + OVERHEAD
        if fits:
            self._pieces.append(frame.piece)
        if frame.more:
            return None

        pieces, self._pieces, self._pieces_size = self._pieces, [], 0
        is_withdrawn = not frame.piece and not frame.form
        deadline = frame.expires or inf
        if not is_withdrawn and fits and now < deadline:
            fields = (frame.form, frame.stream, frame.size, frame.id, frame.part, deadline)
            return Delivered(self._have, b"".join(pieces), *fields)
        self.settle(self._have, False, now)
        return None


def _covers(ranges: tuple[int, ...], n: int) -> bool:
    return any(low < n <= high for low, high in zip(ranges[::2], ranges[1::2]))


def _add(ranges: list[int], n: int) -> bool:
    """Adds a number to ascending pairs (above, up to). Returns whether it took a new pair."""
    low, high, end = n - 1, n, len(ranges)
    while end and ranges[end - 2] > high:
        end -= 2
    start = end
    while start and ranges[start - 1] >= low:
        low, high, start = min(low, ranges[start - 2]), max(high, ranges[start - 1]), start - 2
    ranges[start:end] = (low, high)
    # Past the limit, merge the two oldest ranges: the list may cover too much, never too little.
    if len(ranges) > 2 * MAX_RANGES:
        del ranges[1:3]
    return start == end


def _to_clock(time: float) -> int:
    return max(1, floor(time))
