from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable
from typing import Any, Callable, NamedTuple, TypeVar

from livekit import rtc

from ._frame import Form
from ._link import Message
from ._linked_page import LinkedPage
from ._sdk import spawn

T = TypeVar("T")

# The agent frameworks send these topics to every user, so a page with no handler is not reported.
_OPTIONAL_TOPIC = re.compile(r"lk\.(transcription$|agent\.)")


class Route(NamedTuple):
    """How one send reaches its recipients: over links alone, or also through the SDK."""

    # The addressees that have a link.
    peers: list[LinkedPage]
    # Whether links reach every recipient. If not, the SDK sends an ordinary ("plain") copy, and
    # each link sends a message that identifies it.
    is_link_only: bool
    is_directed: bool

    def first(self, packet: bytes, topic: str, form: Form, stream: int = 0) -> Message:
        """The first packet of a message with this topic."""
        is_wanted = self.is_directed and not _OPTIONAL_TOPIC.match(topic)
        return Message(
            packet, form, stream, is_directed=self.is_directed, topic=topic if is_wanted else None
        )

    def track(self, send: Awaitable[T]) -> asyncio.Future[T]:
        task = spawn(send)
        for peer in self.peers:
            peer.track(task)
        return task

    async def pace(self) -> None:
        for peer in self.peers:
            await peer.pace()


class Outbox:
    """Chooses each send's route, and lets sends onto the links in the order of their calls."""

    def __init__(self, room: rtc.Room, peers: Callable[[], list[LinkedPage]]) -> None:
        self._room, self._peers = room, peers
        self._last_turn: asyncio.Future[Any] | None = None

    def restart(self) -> None:
        """Forgets earlier sends: the SDK never finishes one that a disconnect cut short."""
        self._last_turn = None

    def route(self, destinations: Any) -> Route:
        if not destinations:
            return Route(self._peers(), False, False)
        # Leave destinations that are not a list for the SDK to validate.
        wanted = list(destinations) if isinstance(destinations, (list, tuple, set)) else [None]
        peers = [peer for peer in self._peers() if peer.identity in wanted]
        reached = [peer.identity for peer in peers if self._reaches(peer)]
        return Route(peers, all(to in reached for to in wanted), True)

    def in_turn(
        self,
        peers: list[LinkedPage],
        accepted: asyncio.Future[Any] | None,
        commit: Callable[[Any], T],
    ) -> asyncio.Future[T]:
        """Runs `commit` once the SDK has accepted this send and all earlier sends have settled. So
        a send that the SDK rejects never enters a link, and a plain copy always precedes the link
        message that identifies it.
        """
        waits = [work for work in (self._last_turn, accepted) if work and not work.done()]

        async def take_turn() -> T:
            if waits:
                await asyncio.wait(waits)
            for peer in peers:
                peer.expect(-1)
            return commit(accepted and accepted.result())

        turn = self._last_turn = spawn(take_turn())
        for peer in peers:
            peer.expect(1)
            peer.track(turn)
        return turn

    def _reaches(self, peer: LinkedPage) -> bool:
        """Whether the link alone is enough. It is not while suspended, since another page may have
        taken the identity, nor if the page may not publish data, since it cannot ack.
        """
        participant = self._room.remote_participants.get(peer.identity)
        may_publish = bool(participant and participant.permissions.can_publish_data)
        return may_publish and not peer.link.is_suspended
