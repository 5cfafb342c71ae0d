from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from math import inf
from typing import Callable

from ._failure import Reason
from ._frame import CLOSE, Frame, write_frame
from ._link import Link, Message, MiB
from ._sdk import after, now, spawn

_ACK_DELAY = 20
# How long a page may be silent while we wait for it, unless a call waits longer.
_PATIENCE = 60_000
# With this much unconfirmed, a send waits for a page that confirmed some within `_RESPONSIVE`.
_CONGESTED = 8 * MiB
_RESPONSIVE = 3000
_POLL_SECONDS = 0.01


class Peer:
    """Runs the link to one page on the room and the clock."""

    def __init__(
        self,
        identity: str,
        link_id: int,
        publish: Callable[[str, bytes], Awaitable[None]],
        ended: Callable[[Peer, Reason], None],
    ) -> None:
        self.identity = identity
        self.link = Link(link_id, _ACK_DELAY, now())
        # When it counts as gone, if it has hung up. A rejoin may look the same at first.
        self.leaves_at = inf
        # When the last call to it runs out of time.
        self.calls_end_at = 0.0
        self._publish = publish
        self._ended = ended
        self._writing: asyncio.Future[None] | None = None
        self._relief: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._is_ended = False

    async def start(self, streams: list[str]) -> None:
        """Returns once the start is with the SDK, so that nothing can overtake it."""
        self.link.start(streams)
        self.pump()
        while self._writing and not self.link.written:
            await asyncio.shield(self._writing)
        # Plain copies are about to follow, and must not come first.
        if not self.link.written:
            self.end("reset")
        elif self._writing:
            await asyncio.shield(self._writing)

    def send(self, message: Message) -> None:
        self.link.send(message, now())
        self.pump()

    async def pace(self) -> None:
        """Keeps the caller's loop from running ahead of the SDK, or of a page that is reading."""
        if self._is_congested and not self._relief:
            self._relief = spawn(self._await_relief())
        if wait := self._relief or self._writing:
            await asyncio.shield(wait)

    async def drain(self, deadline: float) -> None:
        """Gives the page until `deadline` to confirm all."""
        if self._is_responsive and self.link.backlog:
            self.link.poke(now())
        self.pump()
        await _wait_while(lambda: self._is_responsive and self.link.backlog > 0, deadline)

    def pump(self) -> None:
        """Call it after anything that may have changed the link."""
        if self.link.end:
            self.end("overflow" if self.link.end == "overflow" else "reset")
        elif self._writing:
            return
        elif frame := self.link.poll(now()):
            self._writing = spawn(self._write_and_go_on(frame))
        else:
            self._set_timer()

    def end(self, reason: Reason) -> asyncio.Future[None] | None:
        """Returns the write that tells the page, if it can be told."""
        if self._is_ended:
            return None
        self._is_ended = True
        if self._timer:
            self._timer.cancel()
        is_listening = not self.link.is_suspended and self.link.end != "closed by the peer"
        close = self.link.control(CLOSE, now())
        # Unless we are leaving, the SDK's packets may overtake this, so it claims no clean end.
        if reason != "disconnected":
            close = close._replace(n=0)
        told = spawn(self._write(close)) if is_listening and reason != "replaced" else None
        self._ended(self, reason)
        return told

    @property
    def _is_responsive(self) -> bool:
        link = self.link
        return not link.end and not link.is_suspended and now() < link.quiet_since + _RESPONSIVE

    @property
    def _is_congested(self) -> bool:
        is_moving = self._is_responsive and now() < self.link.moved_at + _RESPONSIVE
        return self.link.backlog > _CONGESTED and is_moving

    @property
    def _gives_up_at(self) -> float:
        away_at = max(self.link.quiet_since + _PATIENCE, self.calls_end_at)
        return min(self.leaves_at, away_at if self.link.is_waiting else inf)

    async def _await_relief(self) -> None:
        await _wait_while(lambda: self._is_congested)
        self._relief = None

    async def _write(self, frame: Frame) -> None:
        # A frame that cannot be written is one more that was lost.
        with suppress(Exception):
            await self._publish(self.identity, write_frame(frame))

    async def _write_and_go_on(self, frame: Frame) -> None:
        await self._write(frame)
        self._writing = None
        self.pump()

    def _set_timer(self) -> None:
        """The timer is only brought forward, so steady traffic does not set one per message."""
        at = min(self.link.wake_at, self._gives_up_at)
        if at >= self._timer_at:
            return
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = after(at - now(), self._wake), at

    def _wake(self) -> None:
        self._timer_at = inf
        if now() >= self._gives_up_at:
            self.end("left" if now() >= self.leaves_at else "away")
        else:
            self.pump()


async def _wait_while(condition: Callable[[], bool], deadline: float = inf) -> None:
    while condition() and now() < deadline:  # noqa: ASYNC110 (time alone can change a condition)
        await asyncio.sleep(_POLL_SECONDS)
