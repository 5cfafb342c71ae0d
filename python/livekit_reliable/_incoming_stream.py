from __future__ import annotations

import asyncio
from codecs import BOM_UTF8
from collections import deque
from math import inf
from typing import Any, Callable

from ._frame import Form
from ._link import Delivered, Message
from ._linked_page import LinkedPage
from ._readers import Sink
from ._sdk import HAS_NATIVE_STREAMS, after, discard, now, spawn

# The SDK delivers a stream's chunks slightly later than link frames that were sent after them. So a
# plain copy counts as broken only when two checks in a row, this far apart, find bytes missing and
# no progress.
_CHECK_INTERVAL = 500


class IncomingStream:
    """One stream from a page. Its bytes come over the link, or from the SDK's reader of its "plain"
    copy, which was sent outside the link. If that copy breaks, the link carries the rest. `fits`
    says whether more bytes stay within the page's unread limit. `ended` gets the final message if
    the stream was delivered in full.
    """

    def __init__(
        self,
        peer: LinkedPage,
        first: Delivered,
        sink: Sink,
        fits: Callable[[int], bool],
        ended: Callable[[IncomingStream, Delivered | None], None],
    ) -> None:
        # The link messages that carry the stream's header and, once it has arrived, its end.
        self.first = first
        self.last: Delivered | None = None
        # Whether the stream has yet to be passed to the app's handler.
        self.is_waiting = True
        self._peer, self._sink, self._fits, self._ended = peer, sink, fits, ended
        # The number of bytes received so far.
        self._size: float = 0
        self._last_attributes: dict[str, str] = {}
        # Link messages not yet confirmed to the page. Each needs the stream's first `size` bytes.
        self._claims: deque[Delivered] = deque()
        self._is_complete = self._is_ended = False
        # Whether bytes come from the plain copy; then that copy's reader, and whether it has ended.
        self._uses_plain = first.form == Form.HEADER
        self._plain: Any = None
        self._reading: asyncio.Future[None] | None = None
        self._has_plain_ended = False
        # The reason to fail with if the plain copy breaks. Set once the link has ended.
        self._abandoned_for = ""
        self._check_timer: asyncio.TimerHandle | None = None
        self.claim(first)

    @property
    def cost(self) -> int:
        """The bytes that this stream holds in memory."""
        return len(self.first.packet) + self._sink.size

    def enter(self, is_repeat: bool) -> None:
        """Marks the stream as passed to its handler. A duplicate is confirmed but not read."""
        self.is_waiting = False
        if is_repeat:
            self._sink, self._size = Sink(), inf
            self._drop_plain()
        self._review()

    def write(self, content: bytes, uncounted: int = 0) -> None:
        if self._is_complete or self._is_ended:
            return
        if not self._fits(len(content)):
            return self.fail("too much of what this participant sent is unread")
        self._size += len(content) - uncounted
        self._sink.write(content)
        self._review()

    def claim(self, message: Delivered) -> None:
        """Withholds this message's confirmation until the app has the stream up to it."""
        if self._is_ended:
            return self._peer.link.settle(message.n, False, now())
        if not self._claims or message is not self._claims[-1]:
            self._claims.append(message)
        self._peer.link.hold(message.n)
        self._review()

    def close(self, message: Delivered, attributes: dict[str, str]) -> None:
        self.last, self._last_attributes = message, attributes
        self.claim(message)

    def read_plain(self, reader: Any) -> None:
        if not self._uses_plain or self._plain:
            return discard(reader)
        self._plain, self._reading = reader, spawn(self._read(reader))

    def ask_for_rest(self) -> None:
        """Asks for the rest over the link, because the plain copy broke or may have lost chunks."""
        if self._uses_plain and self._abandoned_for:
            self.fail(self._abandoned_for)
        elif self._uses_plain and (HAS_NATIVE_STREAMS or not self._has_plain_ended):
            self._drop_plain()
            self._peer.send(Message(b"", Form.ASK, self.first.stream, int(self._size)))

    def fail(self, reason: str) -> None:
        if not self._is_ended:
            self._sink.fail(reason)
            self._end(None)

    def abandon(self, reason: str) -> None:
        """Handles the link's end. A plain copy that the app is reading may still finish. Any other
        stream fails.
        """
        self._abandoned_for = reason
        if self._uses_plain and not self.is_waiting:
            self._review()
        else:
            self.fail(reason)

    def expire(self, is_ignorable: bool) -> None:
        """Gives up waiting for a handler. An ignorable stream is confirmed, and any other fails."""
        if is_ignorable:
            self.enter(is_repeat=True)
        else:
            self.fail("no handler")

    @property
    def _awaits_plain(self) -> bool:
        """Whether more of the plain copy is due."""
        return not self._plain or self._is_short or bool(self._abandoned_for)

    @property
    def _is_short(self) -> bool:
        return bool(self._claims) and self._claims[-1].size > self._size

    async def _read(self, reader: Any) -> None:
        try:
            async for chunk in reader:
                if not self._uses_plain:
                    return
                if isinstance(chunk, str):
                    # rtc-node drops a byte order mark here, so pages do not count one.
                    self.write(chunk.encode(), len(BOM_UTF8) * chunk.startswith("\ufeff"))
                else:
                    self.write(chunk)
        except Exception:
            return self.ask_for_rest()
        self._has_plain_ended = self._uses_plain
        self._review()

    def _review(self) -> None:
        claims, last = self._claims, self.last
        if self._is_ended:
            return
        is_whole = last and self._size >= last.size
        if is_whole or (self._abandoned_for and self._has_plain_ended and not self._is_short):
            self._complete()
        if self._has_plain_ended and self._is_short:
            # An SDK without native streams reads on past a lost chunk, so the app's bytes may be
            # wrong and cannot be repaired.
            if not HAS_NATIVE_STREAMS:
                return self.fail("a part of it was lost")
            self.ask_for_rest()
        if self.is_waiting or self._is_ended:
            return
        while claims and claims[0].size <= self._size:
            self._peer.link.settle(claims.popleft().n, True, now())
        if self._is_complete:
            return self._end(last)
        if self._uses_plain and self._awaits_plain and not self._check_timer:
            self._check(0)
        self._peer.pump()

    def _complete(self) -> None:
        if not self._is_complete:
            self._is_complete = True
            self._drop_plain()
            self._sink.finish(self._last_attributes)

    def _check(self, stalls: int) -> None:
        size = self._size

        def check() -> None:
            self._check_timer = None
            if not self._awaits_plain:
                return
            if self._size == size and stalls:
                self.ask_for_rest()
            else:
                self._check(int(self._size == size))

        self._check_timer = after(_CHECK_INTERVAL, check)

    def _drop_plain(self) -> None:
        self._uses_plain = False
        for work in (self._check_timer, self._reading):
            if work:
                work.cancel()
        discard(self._plain)

    def _end(self, last: Delivered | None) -> None:
        self._is_ended = True
        self._drop_plain()
        while self._claims:
            self._peer.link.settle(self._claims.popleft().n, False, now())
        self._ended(self, last)
        self._peer.pump()
