"""The twin of src/room/link/Copies.ts and src/agent/HeldPackets.ts."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf
from typing import Any, Callable, NamedTuple

from ._link import MiB
from ._linked_page import CATCH_UP_WAIT, UNLISTED_WAIT, LinkedPage
from ._sdk import Alarm, now, remember

# Bounds for the packets that are held. Past them, the oldest are delivered.
_MAX_HELD = 10_000
_MAX_HELD_BYTES = 16 * MiB
# How many delivered packets are remembered, and how many that were named before they came.
_MAX_REMEMBERED = 10_000
# How long after the link named a packet its plain copy is still expected.
_TRAILING_TIME = 30_000
# How long a packet is held before the page is probed, and how long for a silent page if another
# agent may have sent it.
_PROBE_WAIT = 100
_NAME_WAIT = 2000


def data_key(payload: bytes, topic: str | None) -> Hashable:
    return (hash(payload), len(payload), topic or "")


def stream_key(stream_id: str, timestamp: int) -> Hashable:
    """An app may use a stream's id again, so its timestamp is part of its key."""
    return (stream_id, timestamp)


class PagePort(NamedTuple):
    # Prompts the page for a frame, which shows whether its link will name the held packets.
    probe: Callable[[], None]
    # Whether another agent is in the room, which may send streams in the page's name.
    has_another_agent: Callable[[], bool]


@dataclass(eq=False)
class Plain:
    """A data packet or a stream that the SDK has received."""

    key: Hashable
    size: int
    # Delivers the packet to the app as the SDK would have. Unset after delivery.
    deliver: Callable[[], None] | None
    reader: Any = None
    arrived_at: float = 0
    # Whether a handler has taken a delivered stream. Unset while the stream waits for one.
    is_taken: bool | None = None
    on_settled: Callable[[bool], None] | None = None

    def settle(self, is_taken: bool) -> None:
        self.is_taken = is_taken
        if self.on_settled:
            self.on_settled(is_taken)


class HeldPackets:
    """Holds "plain" packets, which arrived outside a link, until a link message identifies
    ("names") them and so fixes their order. A packet that no link names is delivered as it came,
    and remembered in case it is named later. `writers` returns the links that may name the packets.
    `page` is unset for unknown senders.
    """

    def __init__(
        self, writers: Callable[[], list[LinkedPage]], page: PagePort | None = None
    ) -> None:
        self._writers, self._page = writers, page
        # Each in the order of arrival.
        self._held: dict[Plain, None] = {}
        self._delivered_data: dict[Plain, None] = {}
        self._delivered_streams: dict[Plain, None] = {}
        self._by_key: dict[Hashable, deque[Plain]] = {}
        # For packets that the link named before their plain copy came: until when each is expected.
        self._expected: dict[Hashable, list[float]] = {}
        self._bytes = 0
        self._probed_for = -inf
        self._alarm = Alarm(self.review)

    @property
    def is_empty(self) -> bool:
        return not self._held

    def hold(self, plain: Plain) -> bool:
        """Holds a packet, and returns whether it did: a link may have delivered it already."""
        if times := self._take_expected(plain.key):
            if len(times) > 1:
                self._expected[plain.key] = times[1:]
            return False
        plain.arrived_at = now()
        self._by_key.setdefault(plain.key, deque()).append(plain)
        self._held[plain] = None
        self._bytes += plain.size
        self.review()
        return True

    def claim(self, key: Hashable) -> Plain | None:
        """A link names a packet. Returns its plain copy, if that has come."""
        plain = self._by_key[key][0] if key in self._by_key else None
        if plain:
            self._forget(plain)
        return plain

    def expect(self, key: Hashable) -> None:
        """A link has brought a packet whose plain copy is lost, or still on its way."""
        times = [*self._take_expected(key)[-_MAX_REMEMBERED:], now() + _TRAILING_TIME]
        remember(self._expected, key, _MAX_REMEMBERED, times)

    def heard(self) -> None:
        """Call it on each link frame. Once the links are caught up, nothing that is still held will
        be named, so it is delivered.
        """
        if not all(peer.is_caught_up for peer in self._writers()):
            return self.review()
        self._release(inf)
        # A later data packet with the same bytes must not be taken for a copy.
        for plain in list(self._delivered_data):
            self._forget(plain)

    def review(self) -> None:
        if not self._held:
            return
        writers = self._writers()
        page = self._page if any(not peer.link.is_suspended for peer in writers) else None
        wait = self._wait_for(writers, page)
        self._release(now() - wait)
        if not self._held:
            return

        since = next(iter(self._held)).arrived_at
        if page and since > self._probed_for:
            if now() < since + _PROBE_WAIT:
                return self._alarm.set(since + _PROBE_WAIT)
            self._probed_for = since
            page.probe()
        # Recheck early: the hold time shrinks if the page is unlisted or its catch-up time ends.
        self._alarm.set(min(since + wait, now() + UNLISTED_WAIT))

    def _wait_for(self, writers: list[LinkedPage], listed_page: PagePort | None) -> float:
        """How long to hold a packet if no link frame names or releases it."""
        # The link has messages outstanding, which must be delivered before the held packets.
        if self._page and not all(peer.link.is_caught_up for peer in writers):
            return inf
        if listed_page and not listed_page.has_another_agent():
            return inf
        # Packets from a known page also wait while it is unlisted, as during the agent's own
        # rejoin.
        if any(not p.is_caught_up if self._page else now() < p.holds_until for p in writers):
            return CATCH_UP_WAIT
        return _NAME_WAIT if listed_page else UNLISTED_WAIT if writers else 0

    def _take_expected(self, key: Hashable) -> list[float]:
        return [until for until in self._expected.pop(key, ()) if until > now()]

    def _release(self, arrived_by: float) -> None:
        while self._held:
            plain = next(iter(self._held))
            is_full = len(self._held) > _MAX_HELD or self._bytes > _MAX_HELD_BYTES
            if plain.arrived_at > arrived_by and not is_full:
                return
            del self._held[plain]
            self._bytes -= plain.size
            delivered = self._delivered_streams if plain.reader else self._delivered_data
            delivered[plain] = None
            if len(delivered) > _MAX_REMEMBERED:
                self._forget(next(iter(delivered)))
            deliver, plain.deliver, plain.reader = plain.deliver, None, None
            if deliver:
                deliver()

    def _forget(self, plain: Plain) -> None:
        self._by_key[plain.key].remove(plain)
        if not self._by_key[plain.key]:
            del self._by_key[plain.key]
        if plain in self._held:
            self._bytes -= plain.size
        for table in (self._held, self._delivered_data, self._delivered_streams):
            table.pop(plain, None)
