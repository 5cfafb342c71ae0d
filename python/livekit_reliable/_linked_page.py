from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from math import inf
from typing import Any, Callable

from ._bodies import Bodies
from ._failure import EndReason
from ._frame import CLOSE, Flag, Frame, write_frame
from ._link import Delivered, Link, Message, MiB, Outcome
from ._sdk import Alarm, now, spawn

_ACK_DELAY = 20
# The server drops a silent page after about this long. The room's departure timeout follows.
_DROPPED_AFTER = 20_000
# How long a page keeps trying while its connections hang, if the room does not wait longer.
_LONGEST_RETRY = 200_000
# Extra time for a page to detect the outage, and for its last reconnect attempt.
_MARGIN = 20_000
# Above this many unacked bytes, sends wait for the page, as long as it has acked some within the
# time below.
_CONGESTED = 8 * MiB
_RESPONSIVE = 3000
# How often a waiting caller rechecks its condition, which may depend on the time.
_POLL_SECONDS = 0.1
# How long a plain packet is held after either side has reconnected, and for a page that the room
# does not list and that shows no sign of life.
CATCH_UP_WAIT = 10_000
UNLISTED_WAIT = 500


class LinkedPage:
    """Drives the `Link` (a reliable channel) to one page: publishes its frames and runs its timers.
    A "plain" packet is one sent outside the link, which a link message may identify ("name").
    """

    def __init__(
        self,
        identity: str,
        link_id: int,
        departure_timeout: float,
        publish: Callable[[str, bytes], Awaitable[None]],
        dropped: Callable[[str], None],
        missed: Callable[[EndReason], None],
        ended: Callable[[LinkedPage, EndReason], None],
    ) -> None:
        self.identity = identity
        self.link = Link(link_id, _ACK_DELAY, now(), self._acked)
        self.bodies = Bodies(self.link)
        self.started_at = now()
        # When a page that sent a Leave counts as gone. It gets a grace period, since a rejoin may
        # send one too.
        self.leaves_at = inf
        # How long the page may be silent before the link ends. A pending RPC can extend this.
        self._return_window = max(_LONGEST_RETRY, _DROPPED_AFTER + departure_timeout) + _MARGIN
        # The latest deadline of any RPC to this page.
        self.calls_end_at = 0.0
        self._publish, self._dropped, self._ended = publish, dropped, ended
        # Called when a message with no plain copy is sent after the link has ended.
        self._missed = missed
        # Until when the link is taken to be catching up, if it is behind.
        self._active_until = 0.0
        # The sends for this page that the SDK has yet to finish.
        self._expected = 0
        # The app's sends that are not yet fully queued on the link.
        self._sends: set[asyncio.Future[Any]] = set()
        # The frame that is being written.
        self._writing: asyncio.Future[None] | None = None
        self._changed: asyncio.Future[None] | None = None
        self._alarm = Alarm(self._wake)
        self._is_reading = False
        self._end_reason: EndReason | None = None

    @property
    def can_inflate(self) -> bool:
        return bool(self.link.peer_flags & Flag.INFLATES)

    @property
    def is_caught_up(self) -> bool:
        """Whether every plain packet that we have from the page is named, if it ever will be."""
        link = self.link
        return link.is_caught_up and not link.is_resyncing and not link.is_suspended

    @property
    def holds_until(self) -> float:
        """Until when to hold packets of unknown senders, since this link may bring earlier ones."""
        return 0 if self.is_caught_up else self._active_until

    @property
    def has_all(self) -> bool:
        """Whether the page is known to have all that was sent."""
        return not (self._expected or self.link.backlog or self.bodies.unconfirmed())

    def note_activity(self) -> None:
        """Extends the catch-up time, after a frame from the page or a reconnect of either side."""
        self._active_until = now() + CATCH_UP_WAIT

    def suspend(self) -> None:
        """Stops writing frames, because the room no longer lists the page."""
        self.link.suspend(now())
        self._active_until = min(self._active_until, now() + UNLISTED_WAIT)

    def receive(self, frame: Frame, read: Callable[[Delivered | None], None]) -> None:
        """Handles a frame. Writes pause during `read`, or an ack could confirm the message too
        soon.
        """
        self._is_reading = True
        try:
            message = self.link.handle(frame, now())
            self.note_activity()
            read(message)
        finally:
            self._is_reading = False
            self.pump()

    def expect(self, count: int) -> None:
        """Counts pending sends: 1 when the app calls, and -1 when the send reaches the link."""
        self._expected += count
        self.link.is_expecting = self._expected > 0

    def track(self, send: asyncio.Future[Any]) -> None:
        """A flush that begins before `send` is done waits for it."""
        self._sends.add(send)
        send.add_done_callback(self._sends.discard)

    def ask_for_beats(self) -> None:
        if not self.link.flags & Flag.WATCHES:
            self.link.flags |= Flag.WATCHES
            self.link.probe(now())

    def send(self, message: Message) -> None:
        if self._end_reason and not message.form and message.topic is not None:
            self._missed(self._end_reason)
        self.link.send(message, now())
        self.pump()

    async def pace(self) -> None:
        """Backpressure: waits for the current write, and while a responsive page is far behind."""
        if self._writing:
            await asyncio.shield(self._writing)
        await self._wait_while(lambda: self._is_congested)

    async def room(self) -> None:
        """Waits until the link's send window has room for a chunk, even through an outage."""
        await self._wait_while(lambda: not self.link.has_room)

    async def flush(self, deadline: float) -> bool:
        """Returns whether the page has, by `deadline`, all that was sent before the call."""
        link, earlier = self.link, set(self._sends)
        await self._wait_while(lambda: bool(earlier & self._sends) and now() < deadline)
        if earlier & self._sends:
            return False
        self._ask_for_ack()
        last = link.last_number
        await self._wait_while(lambda: not link.has_delivered(last) and now() < deadline)
        return link.has_delivered(last)

    async def drain(self, deadline: float) -> None:
        """Gives the page until `deadline` to confirm all, and to answer our goodbye. The SDK may
        drop a frame that is written just before it disconnects.
        """
        link = self.link
        link.flags |= Flag.LEAVING
        if not link.is_suspended:
            link.resync(now())
        self._ask_for_ack()

        def is_done() -> bool:
            return self.has_all and not link.is_resyncing

        await self._wait_while(lambda: self._is_responsive and not is_done() and now() < deadline)

    def pump(self) -> None:
        """Writes the next frame or sets the timer. Call it after any change to the link."""
        self._wake_waiters()
        if self.link.end:
            self.end("overflow" if self.link.end == "overflow" else "reset")
            return
        self.bodies.tick(now())
        if self._writing or self._is_reading:
            return
        if frame := self.link.poll(now()):
            self._writing = spawn(self._write_and_go_on(frame))
        else:
            self._alarm.set(min(self.link.wake_at, self.bodies.wake_at, self._gives_up_at))

    def end(self, reason: EndReason) -> asyncio.Future[None] | None:
        """Ends the link. Returns the write of the CLOSE frame, if one is sent."""
        if self._end_reason:
            return None
        self._end_reason = reason
        self._alarm.cancel()
        is_listening = not self.link.is_suspended and self.link.end != "closed by the peer"
        if reason == "disconnected":
            self.link.flags |= Flag.LEAVING
        close = self.link.control(CLOSE, now())
        is_told = is_listening and reason not in ("replaced", "left")
        told = spawn(self._write(close)) if is_told else None
        self._wake_waiters()
        self._ended(self, reason)
        return told

    @property
    def _is_responsive(self) -> bool:
        return not self.link.is_suspended and now() < self.link.quiet_since + _RESPONSIVE

    @property
    def _is_congested(self) -> bool:
        is_moving = self._is_responsive and now() < self.link.moved_at + _RESPONSIVE
        return self.link.backlog > _CONGESTED and is_moving

    @property
    def _gives_up_at(self) -> float:
        away_at = max(self.link.quiet_since + self._return_window, self.calls_end_at)
        return min(self.leaves_at, away_at if self.link.is_waiting else inf)

    def _acked(self, message: Message, outcome: Outcome) -> None:
        self.bodies.acked(message, outcome)
        if outcome == "refused" and message.topic is not None:
            self._dropped(message.topic)

    def _ask_for_ack(self) -> None:
        self.bodies.tick(now(), is_urgent=True)
        if not self.has_all:
            self.link.probe(now())
        self.pump()

    async def _wait_while(self, condition: Callable[[], bool]) -> None:
        while not self.link.end and condition():
            self._changed = self._changed or asyncio.Future()
            await asyncio.wait([self._changed], timeout=_POLL_SECONDS)

    def _wake_waiters(self) -> None:
        if self._changed:
            self._changed.set_result(None)
        self._changed = None

    async def _write(self, frame: Frame) -> None:
        # A failed write is ignored: the link repairs it like any lost frame.
        with suppress(Exception):
            await self._publish(self.identity, write_frame(frame))

    async def _write_and_go_on(self, frame: Frame) -> None:
        await self._write(frame)
        self._writing = None
        self.pump()

    def _wake(self) -> None:
        if now() >= self._gives_up_at:
            self.end("left" if now() >= self.leaves_at else "away")
        else:
            self.pump()
