from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Callable, NamedTuple, TypeVar

from livekit import rtc

from ._link import Message
from ._peer import Peer
from ._sdk import logger, spawn

T = TypeVar("T")


class Route(NamedTuple):
    peers: list[Peer]
    is_directed: bool
    # Whom the SDK sends to. `None` if links reach them all.
    plain: list[str] | None

    def send(self, packet: bytes) -> None:
        message = Message(packet, self.is_directed)
        for peer in self.peers:
            peer.send(message)

    async def pace(self) -> None:
        for peer in self.peers:
            await peer.pace()


class Outbox:
    """Decides which links a message goes over, and whom the SDK sends it to."""

    def __init__(self, room: rtc.Room, peers: Callable[[], Iterable[Peer]]) -> None:
        # Held while a message takes its place on the links.
        self.turn = asyncio.Lock()
        # The streams that are being written, with their destinations.
        self.writers: dict[str, list[str]] = {}
        self._room = room
        self._peers = peers
        # What the SDK has yet to finish sending.
        self._under_way: set[asyncio.Future[None]] = set()
        # Pending while a link is starting.
        self._gate: asyncio.Future[None] | None = None

    def start(self, peer: Peer) -> None:
        """The page drops the SDK's packets from the start on, so that must fall between two."""
        before = self._under_way | ({self._gate} if self._gate else set())
        streams = self.streams_to(peer)

        async def start() -> None:
            if before:
                await asyncio.wait(before)
            await peer.start(streams)

        self._gate = spawn(start())

    def streams_to(self, peer: Peer) -> list[str]:
        return [name for name, to in self.writers.items() if not to or peer.identity in to]

    def route(self, destinations: Iterable[str] | None) -> Route:
        """While it is not known who holds an identity, it gets both copies, and takes one."""
        wanted = list(destinations or ())
        if not wanted:
            return Route(list(self._peers()), False, [])
        peers = [peer for peer in self._peers() if peer.identity in wanted]
        reached = {peer.identity for peer in peers if not peer.link.is_suspended}
        return Route(peers, True, [to for to in wanted if to not in reached] or None)

    async def plainly(self, route: Route, send: Callable[[list[str]], Awaitable[T]]) -> T | None:
        """Has the SDK send it. Await it in the turn in which the route was chosen.

        A failure is not the caller's if links reach everyone who is listed.
        """
        if route.plain is None:
            return None
        done: asyncio.Future[None] = asyncio.Future()
        self._under_way.add(done)
        try:
            if self._gate and not self._gate.done():
                await asyncio.shield(self._gate)
            return await send(route.plain)
        except Exception as error:
            linked = {peer.identity for peer in route.peers if not peer.link.end}
            if not linked or not linked.issuperset(route.plain or self._room.remote_participants):
                raise
            logger.warning("only linked pages get a message, since the SDK failed with %r", error)
            return None
        finally:
            self._under_way.remove(done)
            done.set_result(None)
