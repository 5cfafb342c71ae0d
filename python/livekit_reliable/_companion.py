from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from math import inf
from typing import Any, Callable, NamedTuple

from livekit import rtc

from ._failure import DeliveryFailure, Reason
from ._frame import CLOSE, LINK_TOPIC, PROBE, Frame, read_frame, write_frame
from ._greeter import Greeter
from ._handlers import Handlers
from ._inbox import Inbox, Plain
from ._outbox import Outbox
from ._peer import Peer
from ._rpc import Rpc
from ._sdk import logger, now, remember, run_app, spawn
from ._sending import Sending

# How long a page may take to come back after a Leave, which a rejoin may also send.
_GRACE_AFTER_LEAVE = 5000
_DRAIN_TIMEOUT = 2000
_CLOSE_SECONDS = 0.2
_MALFORMED_WARNING_INTERVAL = 10_000
# Identities whose `messageId`s are remembered.
_MAX_SENDERS = 100


class _Linked(NamedTuple):
    peer: Peer
    inbox: Inbox


class Companion:
    """One room's links: makes and ends them, and stands between the SDK's events and the app."""

    def __init__(self, room: rtc.Room) -> None:
        self.on_delivery_failed: Callable[[DeliveryFailure], object] | None = None
        self._room = room
        self._links: dict[str, _Linked] = {}
        self._seen: dict[str, dict[int, None]] = {}
        self._outbox = Outbox(room, lambda: (linked.peer for linked in self._links.values()))
        self._rpc = Rpc(room, self._find, self._outbox.turn, self._pause)
        self._greeter = Greeter(self._call, self._current_link, self._declined)
        self._handlers = Handlers(room, self._screen_stream)
        self._local: rtc.LocalParticipant | None = None
        self._warned_at = -inf
        # What pages have sent while an RPC handler, which must not be overtaken, has yet to start.
        self._deferred: deque[tuple[str, Any]] = deque()
        self._is_paused = False

        # Listeners would not do: the app must not see frames.
        self._emit: Callable[..., None] = room.emit
        self._connect, self._disconnect = room.connect, room.disconnect
        vars(room).update(emit=self._intercept, connect=self.connect, disconnect=self.disconnect)
        self._attach()

    async def connect(self, *args: Any, **options: Any) -> None:
        await self._connect(*args, **options)
        self._attach()

    async def disconnect(self, *args: Any, **options: Any) -> None:
        deadline = now() + _DRAIN_TIMEOUT
        await asyncio.gather(*(peer.drain(deadline) for peer, _ in self._links.values()))
        if told := self._end_all():
            await asyncio.wait(told, timeout=_CLOSE_SECONDS)
        await self._disconnect(*args, **options)

    def _attach(self) -> None:
        """Each `connect()` makes a new local participant."""
        if not self._room.isconnected() or self._room.local_participant is self._local:
            return
        local = self._local = self._room.local_participant
        self._publish_data, self._perform_rpc = local.publish_data, local.perform_rpc
        Sending(local, self._outbox)
        self._rpc.wrap(local)
        self._greet_all()

    def _intercept(self, event: str, *args: Any) -> None:
        self._attach()
        if event in ("data_received", "sip_dtmf_received"):
            return self._arrive(event, args[0])
        if event == "participant_connected":
            self._listed(args[0])
        elif event == "participant_disconnected":
            self._unlisted(args[0])
        elif event == "reconnected":
            self._reconnected()
        elif event in ("disconnected", "moved"):
            self._end_all()
        if event == "moved":
            self._greet_all()
        self._emit(event, *args)

    def _arrive(self, event: str, packet: Any) -> None:
        identity = packet.participant.identity if packet.participant else ""
        linked = self._links.get(identity)
        if linked and self._is_paused:
            self._deferred.append((event, packet))
        elif getattr(packet, "topic", None) == LINK_TOPIC:
            # Only the server's word names a writer. One that is not listed will write again.
            if packet.participant:
                self._receive(packet.participant, packet.data)
        elif linked and getattr(packet, "kind", None) != rtc.DataPacketKind.KIND_LOSSY:
            size = len(packet.data if event == "data_received" else packet.digit)
            linked.inbox.screen(Plain(size, lambda: run_app(self._emit, event, packet)))
        else:
            self._emit(event, packet)

    def _pause(self) -> None:
        self._is_paused = True
        asyncio.get_running_loop().call_soon(self._resume)

    def _resume(self) -> None:
        self._is_paused = False
        while self._deferred and not self._is_paused:
            run_app(self._arrive, *self._deferred.popleft())

    def _screen_stream(self, reader: Any, identity: str, deliver: Callable[[], None]) -> None:
        if linked := self._links.get(identity):
            linked.inbox.screen(Plain(0, deliver, reader.close, reader.info.stream_id))
        else:
            deliver()

    def _greet_all(self) -> None:
        for identity in self._room.remote_participants:
            self._greet(identity)

    def _greet(self, identity: str) -> None:
        participant = self._room.remote_participants.get(identity)
        if participant and participant.kind == rtc.ParticipantKind.PARTICIPANT_KIND_STANDARD:
            self._greeter.greet(identity)

    def _listed(self, participant: rtc.RemoteParticipant) -> None:
        if peer := self._find(participant.identity):
            peer.leaves_at = inf
        self._greet(participant.identity)
        self._handlers.wake_soon()

    def _unlisted(self, participant: rtc.RemoteParticipant) -> None:
        # Its last words come before the news that it has gone.
        while self._deferred:
            self._resume()
        self._greeter.forget(participant.identity)
        if not (peer := self._find(participant.identity)):
            return
        peer.link.suspend(now())
        if participant.disconnect_reason == rtc.DisconnectReason.CLIENT_INITIATED:
            peer.leaves_at = now() + _GRACE_AFTER_LEAVE
        elif participant.disconnect_reason == rtc.DisconnectReason.PARTICIPANT_REMOVED:
            peer.leaves_at = now()
        peer.pump()

    def _reconnected(self) -> None:
        for peer, _ in list(self._links.values()):
            if not peer.link.is_suspended:
                peer.link.poke(now())
            peer.pump()

    def _receive(self, sender: rtc.RemoteParticipant, data: bytes) -> None:
        identity = sender.identity
        try:
            frame = read_frame(data)
            if self._greeter.has_offered(identity, frame.link):
                self._open(identity, frame.link)
            if self._current_link(identity) != frame.link:
                if frame.kind == PROBE:
                    spawn(self._refuse(identity, frame.link))
                return
            peer, inbox = self._links[identity]
            try:
                message = peer.link.handle(frame, now())
                self._greeter.forget(identity)
                if not peer.link.end:
                    inbox.heard()
                if message:
                    inbox.receive(message, sender)
            finally:
                peer.pump()
        except Exception as error:
            if now() >= self._warned_at + _MALFORMED_WARNING_INTERVAL:
                self._warned_at = now()
                logger.warning("dropped a malformed frame from %r: %s", identity, error)

    def _open(self, identity: str, link_id: int) -> None:
        self._greeter.forget(identity)
        self._declined(identity)
        peer = Peer(identity, link_id, self._publish, self._ended)
        seen = self._seen.pop(identity, {})
        remember(self._seen, identity, _MAX_SENDERS + len(self._links), seen)
        inbox = Inbox(
            peer,
            seen,
            self._room,
            self._handlers,
            self._rpc,
            self._emit,
            lambda: self._greet(identity),
        )
        self._links[identity] = _Linked(peer, inbox)
        self._outbox.start(peer)

    def _declined(self, identity: str) -> None:
        """Whoever holds this identity does not have our link."""
        if peer := self._find(identity):
            peer.end("replaced")

    def _ended(self, peer: Peer, reason: Reason) -> None:
        identity = peer.identity
        inbox = self._links.pop(identity).inbox
        lost = peer.link.unacked()
        had_streams = inbox.has_open_streams or bool(self._outbox.streams_to(peer))
        self._rpc.ended(peer, reason)
        inbox.end()
        if reason in ("away", "overflow", "reset"):
            self._greet(identity)

        # Someone who hangs up during broadcasts is no failure.
        is_lossy = any(message.is_directed or reason != "left" for message in lost)
        if not is_lossy and (reason in ("left", "disconnected") or not had_streams):
            return
        if self.on_delivery_failed:
            return run_app(self.on_delivery_failed, DeliveryFailure(identity, reason, len(lost)))
        logger.warning(
            "the link to %r ended (%s) with %d packets unconfirmed; "
            "pass on_delivery_failed to reliable() to handle this",
            *(identity, reason, len(lost)),
        )

    def _end_all(self) -> list[asyncio.Future[None]]:
        self._greeter.clear()
        self._rpc.cancel_handlers()
        # The frameworks leave as soon as their user has, which is within that page's grace.
        peers = [peer for peer, _ in self._links.values()]
        ends = [peer.end("left" if peer.leaves_at < inf else "disconnected") for peer in peers]
        return [told for told in ends if told]

    def _find(self, identity: str) -> Peer | None:
        return self._links[identity].peer if identity in self._links else None

    def _current_link(self, identity: str) -> int:
        return peer.link.id if (peer := self._find(identity)) else 0

    def _call(self, identity: str, method: str) -> Awaitable[str]:
        return self._perform_rpc(destination_identity=identity, method=method, payload="")

    def _publish(self, identity: str, frame: bytes) -> Awaitable[None]:
        return self._publish_data(frame, topic=LINK_TOPIC, destination_identities=[identity])

    async def _refuse(self, identity: str, link_id: int) -> None:
        with suppress(Exception):
            await self._publish(identity, write_frame(Frame(link_id, CLOSE)))
