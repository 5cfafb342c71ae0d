from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, Callable, NamedTuple

from livekit import rtc

from ._failure import DeliveryFailure, EndReason
from ._frame import CLOSE, LINK_TOPIC, PROBE, Flag, Frame, read_frame, write_frame
from ._from_page import FromPage, FromPagePort, Sender, event_key
from ._greeter import Greeter
from ._handlers import Handlers, PassOn
from ._held import HeldPackets, PagePort, Plain, stream_key
from ._link import Delivered
from ._linked_page import LinkedPage
from ._outbox import Outbox
from ._presence import PresenceChange, read_beat
from ._presence_tracker import PresenceTracker
from ._rpc import Rpc
from ._sdk import discard, logger, now, run_app, spawn, without_interceptors
from ._sending import Sending
from ._speech_hold import Session, SpeechHold
from ._writers import Writers

# How long a page may take to come back after a Leave, which a rejoin may also send.
_GRACE_AFTER_LEAVE = 5000
_DRAIN_TIMEOUT = 2000
_CLOSE_SECONDS = 0.2
# A warning that a page can cause again and again is logged no more often than this.
_WARNING_INTERVAL = 10_000
# The same value as the SDK's default.
_DEFAULT_MAX_STREAM_SIZE = 5_000_000_000
# How many identities without a link keep their `Sender` record, for deduplication.
_MAX_SENDERS = 100


class _Linked(NamedTuple):
    peer: LinkedPage
    incoming: FromPage


class Companion:
    """Manages one room's links, which are reliable channels to pages on this package. It intercepts
    the room's events, so that the app sees no link frames and no duplicates. A "plain" packet is
    one sent outside a link. The link "names" it by sending a message that identifies it, which
    fixes its place in the order.
    """

    def __init__(self, room: rtc.Room) -> None:
        self._on_delivery_failed: Callable[[DeliveryFailure], object] | None = None
        self._room = room
        self._links: dict[str, _Linked] = {}
        self._senders: dict[str, Sender] = {}
        # Plain packets with no known sender. A page's packets arrive so for a while when it
        # rejoins.
        self._unattributed = HeldPackets(lambda: [p for p in self._peers() if not p.is_caught_up])
        self._presence = PresenceTracker(room, self._peers)
        self._outbox = Outbox(room, self._peers)
        self._rpc = Rpc(room, self._outbox, self._find_callee, self._pause)
        self._greeter = Greeter(self._call, self._current_link, self._declined)
        self._handlers = Handlers(room, self._receive_stream)
        self._local: rtc.LocalParticipant | None = None
        self._max_stream_size = _DEFAULT_MAX_STREAM_SIZE
        # When each kind of warning was last logged.
        self._warned_at: dict[str, float] = {}
        # Packets from linked pages, deferred until a new RPC handler's task has started, so that
        # they do not overtake its request.
        self._deferred: deque[Callable[[], None]] = deque()
        self._is_paused = False

        # Wrap `emit` rather than listen, because the app must not see link frames.
        self._emit: Callable[..., None] = room.emit
        self._plain_connect, self._plain_disconnect = room.connect, room.disconnect
        vars(room).update(emit=self._intercept, connect=self._connect, disconnect=self._disconnect)
        self._attach()

    async def flush(self, timeout: float = 10) -> list[str]:
        """Waits until linked pages have all that was sent before the call, `timeout` seconds at
        most. Returns the identities that may lack some.
        """
        if not isinstance(timeout, (int, float)) or not timeout >= 0:
            raise TypeError(f"flush() takes a timeout in seconds, got {timeout!r}")
        peers = self._peers()
        has_all = await asyncio.gather(*(peer.flush(now() + 1000 * timeout) for peer in peers))
        return [peer.identity for peer, has in zip(peers, has_all) if not has]

    def _configure(
        self,
        session: Session | None,
        on_presence: Callable[[PresenceChange], object] | None,
        on_delivery_failed: Callable[[DeliveryFailure], object] | None,
    ) -> None:
        presence = self._presence
        self._on_delivery_failed = on_delivery_failed or self._on_delivery_failed
        presence.on_presence = on_presence or presence.on_presence
        if session and not (presence.hold and presence.hold.session is session):
            if presence.hold:
                presence.hold.set(False)
            presence.hold = SpeechHold(session)
        presence.watch()
        for peer in self._peers():
            peer.pump()

    async def _connect(self, *args: Any, **options: Any) -> None:
        room_options = args[2] if len(args) > 2 else options.get("options")
        limit = getattr(getattr(room_options, "data_stream", None), "max_payload_byte_length", None)
        self._max_stream_size = _DEFAULT_MAX_STREAM_SIZE if limit is None else limit
        await self._plain_connect(*args, **options)
        self._attach()

    async def _disconnect(self, *args: Any, **options: Any) -> None:
        deadline = now() + _DRAIN_TIMEOUT
        await asyncio.gather(*(peer.drain(deadline) for peer in self._peers()))
        if told := self._end_all():
            await asyncio.wait(told, timeout=_CLOSE_SECONDS)
        await self._plain_disconnect(*args, **options)

    def _attach(self) -> None:
        """Wraps the local participant if it is new, as it is after each `connect()`."""
        if not self._room.isconnected() or self._room.local_participant is self._local:
            return
        local = self._local = self._room.local_participant
        self._publish_data, self._perform_rpc = local.publish_data, without_interceptors(local)
        self._outbox.restart()
        Sending(local, self._outbox)
        self._writers = Writers(local, self._outbox)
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
        elif event == "reconnecting":
            for _, incoming in list(self._links.values()):
                incoming.repair_plain_streams()
        elif event == "reconnected":
            self._reconnected()
        elif event in ("disconnected", "moved"):
            self._end_all()
        if event == "moved":
            self._greet_all()
        self._emit(event, *args)

    def _arrive(self, event: str, packet: Any) -> None:
        identity = packet.participant.identity if packet.participant else ""
        is_lossy = getattr(packet, "kind", None) == rtc.DataPacketKind.KIND_LOSSY
        self._presence.hear(identity)
        if identity in self._links and self._is_paused:
            self._deferred.append(partial(self._arrive, event, packet))
        elif getattr(packet, "topic", None) == LINK_TOPIC:
            self._receive_frame(packet.participant, packet.data, is_lossy)
        elif not is_lossy and (held := self._held_for(identity)):
            size = len(packet.data if event == "data_received" else packet.digit)
            held.hold(Plain(event_key(packet), size, lambda: run_app(self._emit, event, packet)))
        else:
            self._emit(event, packet)

    def _held_for(self, identity: str) -> HeldPackets | None:
        """Returns where to hold this sender's plain packets, if a link may yet name them."""
        if identity:
            return self._senders[identity].held if identity in self._links else None
        is_any_unlisted = any(peer.link.is_suspended for peer in self._peers())
        return self._unattributed if is_any_unlisted or not self._unattributed.is_empty else None

    def _pause(self) -> None:
        self._is_paused = True
        asyncio.get_running_loop().call_soon(self._resume)

    def _resume(self) -> None:
        self._is_paused = False
        while self._deferred and not self._is_paused:
            run_app(self._deferred.popleft())

    def _receive_stream(self, reader: Any, identity: str, pass_on: PassOn) -> None:
        """Routes a plain stream. The SDK may deliver it after its link named it, or ended."""
        if identity in self._links and self._is_paused:
            # An earlier frame would otherwise find it held, and release it as never to be named.
            return self._deferred.append(partial(self._receive_stream, reader, identity, pass_on))
        key = stream_key(reader.info.stream_id, reader.info.timestamp)
        plain: Plain = Plain(key, 0, lambda: pass_on(plain.settle), reader)
        if identity in self._links and self._links[identity].incoming.adopt(plain):
            return
        if identity not in self._senders:
            pass_on(plain.settle)
        elif not self._senders[identity].held.hold(plain):
            discard(reader)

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
            peer.note_activity()
        self._greet(participant.identity)
        self._handlers.wake_soon()

    def _unlisted(self, participant: rtc.RemoteParticipant) -> None:
        # Process deferred packets first, so that the app gets them before the disconnect event.
        while self._deferred:
            self._resume()
        self._greeter.forget(participant.identity)
        if not (peer := self._find(participant.identity)):
            return
        peer.suspend()
        if participant.disconnect_reason == rtc.DisconnectReason.CLIENT_INITIATED:
            peer.leaves_at = now() + _GRACE_AFTER_LEAVE
        elif participant.disconnect_reason == rtc.DisconnectReason.PARTICIPANT_REMOVED:
            peer.leaves_at = now()
        if peer.leaves_at < inf:
            self._rpc.ended(peer, "left")
        peer.pump()

    def _reconnected(self) -> None:
        for peer in self._peers():
            if not peer.link.is_suspended:
                peer.link.resync(now())
            peer.note_activity()
            peer.pump()

    def _receive_frame(
        self, origin: rtc.RemoteParticipant | None, data: bytes, is_lossy: bool
    ) -> None:
        identity = origin.identity if origin else ""
        try:
            if is_lossy:
                return self._presence.beat(read_beat(data))
            frame = read_frame(data)
            if self._greeter.has_offered(identity, frame.link):
                self._accept_offer(identity, frame)
            if not origin:
                # Trust only the sender that the server reports. An unlisted page will resend the
                # frame.
                for peer in self._peers():
                    if peer.link.id == frame.link:
                        peer.note_activity()
            elif self._current_link(identity) == frame.link:
                self._handle_frame(frame, origin)
            elif frame.kind == PROBE:
                spawn(self._refuse(identity, frame.link))
        except Exception as error:
            self._warn_rarely("malformed", f"dropped a malformed frame from {identity!r}: {error}")

    def _handle_frame(self, frame: Frame, origin: rtc.RemoteParticipant) -> None:
        peer, incoming = self._links[origin.identity]

        def read(message: Delivered | None) -> None:
            if frame.flags & Flag.REJOINED or (not message and peer.link.has_gap):
                incoming.repair_plain_streams()
            incoming.receive(message, origin)

        self._greeter.forget(peer.identity)
        peer.receive(frame, read)
        if frame.flags & Flag.LEAVING:
            peer.end("left")

    def _accept_offer(self, identity: str, frame: Frame) -> None:
        """Opens the link that a page has accepted, if this frame precedes all its link messages.
        Otherwise the app may already have plain copies that the link would deliver again, so a new
        link is offered.
        """
        self._greeter.forget(identity)
        if frame.n or frame.flags & Flag.BUSY:
            return self._greeter.greet(identity)
        self._replace(identity)

        def dropped(topic: str) -> None:
            self._report(DeliveryFailure(identity, "dropped", 1, topic))

        def missed(reason: EndReason) -> None:
            self._report(DeliveryFailure(identity, reason, 1))

        room_wait = 1000 * self._room.departure_timeout
        peer = LinkedPage(
            identity, frame.link, room_wait, self._publish, dropped, missed, self._ended
        )
        sender = self._senders.pop(identity, None) or Sender(
            HeldPackets(
                lambda: [each for each in self._peers() if each.identity == identity],
                # Probe with a greeting RPC: if a stock page took the identity, its app would see a
                # frame.
                PagePort(lambda: self._greet(identity), self._has_another_agent),
            )
        )
        self._senders[identity] = sender
        if len(idle := [each for each in self._senders if each not in self._links]) > _MAX_SENDERS:
            del self._senders[idle[0]]
        port = FromPagePort(
            self._room,
            self._handlers,
            self._rpc,
            self._unattributed,
            self._max_stream_size,
            self._emit,
        )
        self._links[identity] = _Linked(peer, FromPage(peer, sender, port))
        self._presence.watch()
        self._writers.join(peer)

    def _declined(self, identity: str) -> None:
        """The participant refused the greeting, so any link to its identity is stale."""
        self._replace(identity)
        self._presence.declined(identity)

    def _replace(self, identity: str) -> None:
        if peer := self._find(identity):
            peer.end("replaced")

    def _ended(self, peer: LinkedPage, reason: EndReason) -> None:
        identity = peer.identity
        incoming = self._links.pop(identity).incoming
        # For each packet or stream that the page may lack: whether it was directed to it.
        lost = [
            m.is_directed for m in peer.link.unacked() if m.is_directed is not None and not m.stream
        ]
        lost += [body.is_directed for body in peer.bodies.unconfirmed()]
        # If it is the agent that leaves, messages that wait for a handler in the page may still be
        # delivered.
        waiting = [] if reason == "disconnected" else list(peer.link.waiting.values())
        lost += [True for m in waiting if m.topic is not None and not m.stream]
        had_streams = incoming.has_open_streams or self._writers.is_writing_to(peer)
        self._rpc.ended(peer, reason)
        incoming.end()
        self._senders[identity].held.review()
        self._unattributed.review()
        if reason in ("away", "overflow", "reset"):
            self._greet(identity)

        # Broadcasts that a page misses because it hung up are not reported as a failure.
        is_lossy = any(is_directed or reason != "left" for is_directed in lost)
        if is_lossy or (had_streams and reason not in ("left", "disconnected")):
            self._report(DeliveryFailure(identity, reason, len(lost)))

    def _report(self, failure: DeliveryFailure) -> None:
        identity, callback = failure.identity, self._on_delivery_failed
        advice = "pass on_delivery_failed to reliable() to handle this"
        if callback:
            run_app(callback, failure)
        elif failure.reason == "dropped":
            warning = f"{identity!r} has no handler for the topic {failure.topic!r}; {advice}"
            self._warn_rarely(failure.reason, warning)
        else:
            logger.warning(
                "the link to %r ended (%s) with %d packets unconfirmed; %s",
                *(identity, failure.reason, failure.count, advice),
            )

    def _warn_rarely(self, kind: str, warning: str) -> None:
        if now() >= self._warned_at.get(kind, -inf) + _WARNING_INTERVAL:
            self._warned_at[kind] = now()
            logger.warning("%s", warning)

    def _end_all(self) -> list[asyncio.Future[None]]:
        self._greeter.clear()
        self._presence.stop()
        self._rpc.cancel_handlers()
        # The agent frameworks disconnect as soon as their user leaves, before that page's grace
        # period is over. Such a link ends as "left".
        peers = self._peers()
        ends = [peer.end("left" if peer.leaves_at < inf else "disconnected") for peer in peers]
        return [told for told in ends if told]

    def _peers(self) -> list[LinkedPage]:
        return [peer for peer, _ in self._links.values()]

    def _has_another_agent(self) -> bool:
        kinds = (participant.kind for participant in self._room.remote_participants.values())
        return rtc.ParticipantKind.PARTICIPANT_KIND_AGENT in kinds

    def _find_callee(self, identity: str) -> LinkedPage | None:
        return next(
            (p for p in self._peers() if p.identity == identity and p.leaves_at == inf), None
        )

    def _find(self, identity: str) -> LinkedPage | None:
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
