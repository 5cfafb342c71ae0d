"""The twin of src/room/link/Link.ts, which explains its fields. Both run the same test vectors.

It lacks what only a page needs: the fate of each message that it sent.
"""

from __future__ import annotations

import json
from collections import deque
from dataclasses import dataclass
from math import ceil, floor, inf
from typing import NamedTuple

from ._frame import ACK, CLOSE, DATA, MAX_RANGES, PROBE, Frame

MiB = 1024 * 1024

MAX_MESSAGE = 8 * MiB
MAX_BACKLOG = 64 * MiB
MAX_PIECE = 16_000
OVERHEAD = 256
_WINDOW = 2 * MiB
_ACK_AFTER_BYTES = _WINDOW // 8
_PROBE_INTERVAL = 1000
_POKE_INTERVAL = 250
_MAX_DRIFT = 0.001


@dataclass
class Message:
    packet: bytes
    is_directed: bool = True
    deadline: float | None = None


class Delivered(NamedTuple):
    n: int
    packet: bytes
    id: int
    part: int


class _Entry(NamedTuple):
    piece: bytes | None
    message: Message | None
    end: int


class Link:
    """One end of an ordered, exactly-once channel, over one that may lose or repeat frames.

    Frames and the time go in, and `poll` gives what to write. A reader keeps nothing that is out
    of order: it names the round in which it saw a jump, and the writer goes back.
    """

    def __init__(self, link_id: int, ack_delay: float, now: float) -> None:
        self.id = link_id
        self.end: str | None = None
        self.is_suspended = False
        self.is_poking = False
        self.quiet_since = self.moved_at = now
        self.written = 0
        self._ack_delay = ack_delay
        self._acked = 0
        self._entries = deque([_Entry(None, None, 0)])
        self._round = 1
        self._cost = self._acked_cost = 0
        self._have = self._lost_round = 0
        self._pieces: list[bytes] = []
        self._pieces_size = self._unacked_bytes = self._new_holes = 0
        self._held: set[int] = set()
        self._holes: list[int] = []
        self._ack_at = self._probe_at = inf
        self._offset, self._offset_at = -inf, 0.0

    @property
    def backlog(self) -> int:
        return self._cost - self._acked_cost

    @property
    def is_waiting(self) -> bool:
        return self.is_poking or self.is_suspended or bool(self._entries)

    @property
    def wake_at(self) -> float:
        return inf if self.end or self.is_suspended else min(self._ack_at, self._probe_at)

    def unacked(self) -> list[Message]:
        return [entry.message for entry in self._entries if entry.message]

    def start(self, streams: list[str]) -> None:
        """Fills in message 1. Nothing else is written before it."""
        while True:
            piece = json.dumps(streams, separators=(",", ":"), ensure_ascii=False).encode()
            if len(piece) <= MAX_PIECE:
                break
            streams = streams[ceil(len(streams) / 8) :]
        self._entries[0] = _Entry(piece, None, 0)

    def send(self, message: Message, now: float) -> None:
        if self.end:
            return
        self._begin_waiting(now)
        if not self.backlog:
            self.moved_at = now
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

    def poke(self, now: float) -> None:
        """After a reconnect: asks until the peer answers, which shows both what was lost."""
        self._begin_waiting(now)
        self.is_suspended = False
        self.is_poking = True
        self._probe_at = now

    def handle(self, frame: Frame, now: float) -> Delivered | None:
        """Returns the message that this frame completes. Raises if the frame cannot be right."""
        if self.end:
            return None
        if frame.kind != DATA:
            self._handle_ack(frame, now)
        if self.is_suspended:
            self.poke(now)
        self.quiet_since = now
        if frame.clock:
            drifted = self._offset - _MAX_DRIFT * (now - self._offset_at)
            self._offset, self._offset_at = max(frame.clock - now, drifted), now
        if frame.kind == CLOSE:
            self.end = "closed by the peer"
        elif frame.kind == PROBE:
            self._ack_at = now
        elif frame.kind == DATA and frame.n == self._have + 1:
            return self._handle_piece(frame, now)
        if frame.n <= self._have or self.end:
            return None
        # Without the start, the app may have got the plain copies of what the link would bring.
        if not self._have:
            self.end = "start lost"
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
        # Holes are sent before their list overflows, and starts to claim what the app did get.
        if self._new_holes >= MAX_RANGES // 2:
            self._ack_at = now

    def poll(self, now: float) -> Frame | None:
        """The next frame to write, if any."""
        if self.end or self.is_suspended:
            return None
        # Whoever waits for the start to be written should not wait behind an ack.
        if now < self.wake_at or (not self.written and self._is_started):
            return self._next_piece(now)
        return self.control(PROBE if now >= self._probe_at else ACK, now)

    def control(self, kind: int, now: float) -> Frame:
        """Says where we stand. With `CLOSE`, the link ends."""
        self._ack_at, self._unacked_bytes, self._new_holes = inf, 0, 0
        waiting: list[int] = []
        for n in sorted(self._held):
            _add(waiting, n)
        if kind == PROBE:
            self._probe_at = now + (_POKE_INTERVAL if self.is_poking else _PROBE_INTERVAL)
        if kind == CLOSE:
            self.end = self.end or "closed"
        return Frame(
            self.id,
            kind,
            self._acked + len(self._entries) if kind == CLOSE else self.written,
            self._round,
            have=self._have,
            lost=self._lost_round,
            clock=_to_clock(now),
            waiting=tuple(waiting),
            holes=tuple(self._holes),
        )

    @property
    def _is_started(self) -> bool:
        return self._acked > 0 or self._entries[0].piece is not None

    def _begin_waiting(self, now: float) -> None:
        if not self.is_waiting:
            self.quiet_since = now

    def _next_piece(self, now: float) -> Frame | None:
        if self.written - self._acked >= len(self._entries):
            return None
        piece, message, end = self._entries[self.written - self._acked]
        if piece is None or end > self._acked_cost + _WINDOW:
            return None
        self._probe_at = min(self._probe_at, now + _PROBE_INTERVAL)
        deadline = message.deadline if message else None
        expires = 0
        if deadline is not None and deadline <= now:
            piece = b""
        elif deadline is not None:
            # A deadline waits until we know the peer's clock, which any ack tells.
            if self._offset == -inf:
                return None
            expires = _to_clock(deadline + self._offset)
        self.written += 1
        is_start = self.written == 1
        more, clock = int(not message and not is_start), _to_clock(now) if is_start else 0
        return Frame(
            self.id, DATA, self.written, self._round, more, 0, 0, expires, clock=clock, piece=piece
        )

    def _handle_ack(self, frame: Frame, now: float) -> None:
        entries, have = self._entries, frame.have
        if have > self._acked + len(entries) or (have and not self._is_started):
            raise ValueError("an ack for what was never sent")
        if have < self._acked:
            return
        is_progress = have > self._acked or self.is_poking
        self.is_poking = False
        while self._acked < have:
            self._acked_cost = entries.popleft().end
            self._acked += 1
            self.moved_at = now
        if frame.lost == self._round:
            self._round += 1
            self.written = self._acked
        self.written = max(self.written, self._acked)
        if not entries:
            self._probe_at = inf
        elif is_progress:
            self._probe_at = now + _PROBE_INTERVAL

    def _handle_piece(self, frame: Frame, now: float) -> Delivered | None:
        self._have += 1
        self._unacked_bytes += len(frame.piece) + OVERHEAD
        is_urgent = self._have == 1 or self._unacked_bytes >= _ACK_AFTER_BYTES
        self._ack_at = min(self._ack_at, now if is_urgent else now + self._ack_delay)
        self._pieces_size += max(len(frame.piece), OVERHEAD)
        fits = self._pieces_size <= MAX_MESSAGE + OVERHEAD
        if fits:
            self._pieces.append(frame.piece)
        if frame.more:
            return None

        pieces, self._pieces, self._pieces_size = self._pieces, [], 0
        # A message that its sender has withdrawn ends in an empty piece.
        if frame.piece and fits and now < (frame.expires or inf):
            return Delivered(self._have, b"".join(pieces), frame.id, frame.part)
        self.settle(self._have, False, now)
        return None


def read_start(start: Delivered) -> set[str]:
    """The streams that a start lists."""
    try:
        return set(map(str, json.loads(start.packet[:MAX_PIECE])))
    except (ValueError, TypeError, RecursionError):
        return set()


def _add(ranges: list[int], n: int) -> bool:
    """Adds a number to ascending pairs (above, up to). Returns whether it took a new pair."""
    low, high, end = n - 1, n, len(ranges)
    while end and ranges[end - 2] > high:
        end -= 2
    start = end
    while start and ranges[start - 1] >= low:
        low, high, start = min(low, ranges[start - 2]), max(high, ranges[start - 1]), start - 2
    ranges[start:end] = (low, high)
    # Past its bound it claims too many, never too few.
    if len(ranges) > 2 * MAX_RANGES:
        del ranges[1:3]
    return start == end


def _to_clock(time: float) -> int:
    return max(1, floor(time))
