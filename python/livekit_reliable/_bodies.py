"""The twin of src/room/link/Bodies.ts."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from math import inf

from . import _packets as packets
from ._frame import Form
from ._link import MAX_BACKLOG, OVERHEAD, Delivered, Link, Message, Outcome

# PROGRESS is sent after a pause in writing, and otherwise after this much time or data.
_PAUSE = 1000
_PROGRESS_INTERVAL = 5000
_PROGRESS_BYTES = 256 * 1024


@dataclass(eq=False)
class Body:
    """What is kept of one stream. All positions count the app's bytes, before compression."""

    stream: int
    is_directed: bool
    # The chunks begin at `start` and end at `size`.
    start: int
    size: int
    # The size that the reader was last told, and when the first and last write since then were.
    told: int
    first_write_at: float = 0
    last_write_at: float = 0
    chunks: deque[bytes] = field(default_factory=deque)
    # The offset to resend from, set once the reader has asked for a repair.
    next: int | None = None
    is_closed: bool = False

    @property
    def progress_at(self) -> float:
        if self.is_closed or self.size == self.told:
            return inf
        if self.size - self.told >= _PROGRESS_BYTES:
            return self.last_write_at
        return min(self.last_write_at + _PAUSE, self.first_write_at + _PROGRESS_INTERVAL)


class Bodies:
    """The writer's side of the streams whose body is sent plainly, to everyone.

    It tells one reader how far each has got, keeps the bytes until that reader has them, and sends
    them over the link if asked.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._bodies: dict[int, Body] = {}
        # The bodies with progress to report or bytes to resend.
        self._active: dict[Body, None] = {}
        self._last_stream = self._cost = 0

    @property
    def wake_at(self) -> float:
        return min((body.progress_at for body in self._active), default=inf)

    def unconfirmed(self) -> list[Body]:
        """The bodies that the reader has not fully confirmed."""
        return [body for body in self._bodies.values() if body.chunks or body.is_closed]

    def open(self, is_directed: bool, size: int) -> Body:
        """`size` is what was written before the link began."""
        self._last_stream += 1
        body = Body(self._last_stream, is_directed, size, size, size)
        self._bodies[body.stream] = body
        return body

    def write(self, body: Body, chunk: bytes, now: float) -> None:
        """Keeps a chunk for repair. Past the backlog limit, the oldest chunks are dropped."""
        if body.stream not in self._bodies:
            return
        if body.told == body.size:
            body.first_write_at = now
        body.last_write_at = now
        body.size += len(chunk)
        body.chunks.append(chunk)
        self._cost += len(chunk) + OVERHEAD
        while self._cost > MAX_BACKLOG and body.chunks:
            self._shift(body)
        self._active[body] = None

    def close(self, body: Body, trailer: bytes, now: float) -> None:
        body.is_closed = True
        self._link.send(Message(trailer, Form.TRAILER, body.stream, body.size), now)

    def asked(self, ask: Delivered) -> None:
        body = self._bodies.get(ask.stream)
        if body and body.next is None:
            body.next = ask.size
            self._active[body] = None

    def acked(self, message: Message, outcome: Outcome) -> None:
        """Frees the bytes that the peer has confirmed or refused with this message's ack."""
        body = self._bodies.get(message.stream)
        if not body or outcome == "waiting":
            return
        if message.form == Form.TRAILER:
            self._forget(body)
        elif message.form == Form.PROGRESS:
            self._drop_up_to(body, message.size)

    def tick(self, now: float, is_urgent: bool = False) -> None:
        """Sends due progress reports and repairs. `is_urgent` reports all progress now."""
        for body in list(self._active):
            if now >= body.progress_at or (is_urgent and body.progress_at < inf):
                body.told = body.size
                self._link.send(Message(b"", Form.PROGRESS, body.stream, body.size), now)
            if body.next is not None:
                self._send_rest(body, body.next, now)
            if not (body.next is not None and body.chunks) and body.progress_at == inf:
                self._active.pop(body, None)

    def _send_rest(self, body: Body, position: int, now: float) -> None:
        if position < body.start:
            self._forget(body)
            # The reader knows the stream by its number, so the trailer needs no id.
            return self.close(body, packets.trailer("", "the lost part is no longer kept"), now)
        self._drop_up_to(body, position)
        while body.chunks and self._link.has_room:
            skipped = position - body.start
            rest = self._shift(body)[skipped:]
            position = body.next = body.start
            self._link.send(Message(rest, Form.REST, body.stream), now)

    def _forget(self, body: Body) -> None:
        self._drop_up_to(body, body.size)
        del self._bodies[body.stream]
        self._active.pop(body, None)

    def _drop_up_to(self, body: Body, size: int) -> None:
        while body.chunks and body.start + len(body.chunks[0]) <= size:
            self._shift(body)

    def _shift(self, body: Body) -> bytes:
        chunk = body.chunks.popleft()
        body.start += len(chunk)
        self._cost -= len(chunk) + OVERHEAD
        return chunk
