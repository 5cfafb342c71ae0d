from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable

from livekit import rtc
from livekit.protocol.models import DataPacket

from ._frame import LINK_TOPIC, Form
from ._handlers import Handler, Handlers, WaitingStream
from ._held import HeldPackets, Plain, data_key, stream_key
from ._incoming_stream import IncomingStream
from ._link import OVERHEAD, Delivered, MiB
from ._linked_page import LinkedPage
from ._packets import Header, is_text
from ._readers import ByteReader, Collector, Sink, TextReader
from ._rpc import RPC_TOPICS, Rpc
from ._sdk import discard, has_listener, now, remember, run_app

# Bounds for one page: its streams that are open or waiting, and what the app has not read of them.
_MAX_STREAMS = 1000
_MAX_UNREAD = 64 * MiB
_MAX_STREAM_ID_LENGTH = 1024
_MAX_MESSAGE_IDS = 10_000
# LiveKit's own components send these in case an agent has a use for them.
_SPARE_TOPICS = ("lk-chat-topic", "lk.agent.pre-connect-audio-buffer")

# Where a packet stands in a message that has a `messageId`.
_WHOLE, _FIRST, _FURTHER, _LAST = range(4)


@dataclass
class Sender:
    """What is kept of one identity, across its links."""

    held: HeldPackets
    # The `messageId`s that the app has got.
    seen: dict[int, None] = field(default_factory=dict)


@dataclass
class FromPagePort:
    room: rtc.Room
    handlers: Handlers
    rpc: Rpc
    # Plain packets whose sender the room did not list.
    nameless: HeldPackets
    # The longest stream that the room accepts.
    max_stream_size: int
    # The room's own `emit`.
    emit: Callable[..., None]


def event_key(packet: rtc.DataPacket | rtc.SipDTMF) -> Hashable:
    """What a packet's two copies have in common."""
    if isinstance(packet, rtc.SipDTMF):
        return (packet.code, packet.digit)
    return data_key(packet.data, packet.topic)


class FromPage:
    """Gives the app what one page sends over its link, and one copy of what it sends plainly."""

    def __init__(self, peer: LinkedPage, sender: Sender, port: FromPagePort) -> None:
        self._peer, self._sender, self._port = peer, sender, port
        # The streams that are open or wait for a handler, each with its place in the waiting room.
        self._streams: dict[IncomingStream, WaitingStream | None] = {}
        # Those whose end has yet to come: by the page's number if sent plainly, or else by id.
        self._open: dict[int | str, IncomingStream] = {}
        # By key: those whose plain copy the SDK has yet to hand us.
        self._awaited: dict[Hashable, IncomingStream] = {}
        # The `messageId`s that have begun and have lost nothing so far.
        self._begun: dict[int, None] = {}
        # How much more may come before the unread bytes are counted again.
        self._allowance = _MAX_UNREAD

    @property
    def has_open_streams(self) -> bool:
        return bool(self._streams)

    def adopt(self, plain: Plain) -> bool:
        """Returns whether the link has named this plain stream, and so reads it."""
        if stream := self._awaited.pop(plain.key, None):
            stream.read_plain(plain.reader)
        return stream is not None

    def distrust_plain(self) -> None:
        """Plain chunks may have been lost, which not every SDK notices."""
        for stream in list(self._streams):
            stream.ask_for_rest()

    def receive(self, message: Delivered | None, origin: rtc.RemoteParticipant) -> None:
        """Takes each frame, with the message that it completes. Raises if that is malformed."""
        try:
            deliver = message and self._read(message, origin)
            # Packets that the link will never name are older than this one.
            self._sender.held.heard()
            self._port.nameless.heard()
            if deliver:
                deliver()
        except Exception:
            if message:
                self._refuse(message)
            raise

    def end(self) -> None:
        for stream in list(self._streams):
            stream.abandon(f"the link to {self._peer.identity} has ended")

    def _read(self, message: Delivered, origin: rtc.RemoteParticipant) -> Callable[[], object]:
        """Claims the plain copy, if there is one. Returns what gives the message to the app."""
        peer, rpc = self._peer, self._port.rpc
        if message.form == Form.ASK:
            return partial(peer.bodies.asked, message)
        if message.form in (Form.REST, Form.PROGRESS):
            content = message.packet if message.form == Form.REST else None
            return partial(self._continue, message.stream, message, content)

        packet = DataPacket.FromString(message.packet)
        kind = packet.WhichOneof("value")
        value = getattr(packet, kind) if kind else None
        if kind == "user":
            if packet.user.topic == LINK_TOPIC:
                raise ValueError("a frame inside a frame")
            reliable = rtc.DataPacketKind.KIND_RELIABLE
            data = rtc.DataPacket(packet.user.payload, reliable, origin, packet.user.topic)
            return self._read_event(message, "data_received", data)
        if kind == "sip_dtmf":
            tone = rtc.SipDTMF(packet.sip_dtmf.code, packet.sip_dtmf.digit, origin)
            return self._read_event(message, "sip_dtmf_received", tone)
        if kind == "stream_header":
            return self._read_header(message, packet.stream_header)
        if kind == "stream_chunk":
            chunk = packet.stream_chunk
            return partial(self._continue, chunk.stream_id, message, chunk.content)
        steps: dict[str | None, Callable[[Any], None]] = {
            "stream_trailer": partial(self._close, message),
            "rpc_request": lambda request: rpc.serve(peer, request, message.deadline, request.id),
            "rpc_ack": lambda ack: rpc.acked(peer, ack.request_id),
            "rpc_response": partial(rpc.answered, peer),
        }
        return partial(steps[kind], value) if kind in steps else partial(self._refuse, message)

    def _read_event(
        self, message: Delivered, event: str, packet: rtc.DataPacket | rtc.SipDTMF
    ) -> Callable[[], None]:
        copy = self._claim(event_key(packet)) if message.form == Form.COPY else None

        def deliver() -> None:
            if (copy and not copy.deliver) or message.id in self._sender.seen:
                return self._remember(message)
            is_spare = getattr(packet, "topic", None) in _SPARE_TOPICS
            if not is_spare and not has_listener(self._port.room, event):
                return self._refuse(message)
            self._remember(message)
            run_app(self._port.emit, event, packet)

        return deliver

    def _read_header(self, message: Delivered, header: Header) -> Callable[[], None]:
        is_known = header.WhichOneof("content_header") and header.compression <= 1
        if not is_known or len(header.stream_id) > _MAX_STREAM_ID_LENGTH:
            raise ValueError("a stream header that cannot be read")
        key = stream_key(header.stream_id, header.timestamp)
        copy = self._claim(key) if message.form else None
        # The app is reading the plain copy, and only one that came whole can be vouched for.
        if copy and not copy.deliver:
            return partial(self._remember if message.form == Form.COPY else self._refuse, message)

        def deliver() -> None:
            stream = self._begin(message, header)
            if copy:
                (stream.read_plain if stream else discard)(copy.reader)
            elif stream and message.form == Form.HEADER:
                remember(self._awaited, key, _MAX_STREAMS, stream)

        return deliver

    def _claim(self, key: Hashable) -> Plain | None:
        held = self._sender.held
        copy = held.claim(key) or self._port.nameless.claim(key)
        if not copy:
            held.expect(key)
        return copy

    def _begin(self, message: Delivered, header: Header) -> IncomingStream | None:
        peer, port = self._peer, self._port
        key = message.stream or header.stream_id
        if (
            key in self._open
            or len(self._open) >= _MAX_STREAMS
            or not self._fits(len(message.packet))
        ):
            self._refuse(message)
            return None

        def collected(text: str) -> None:
            port.rpc.streamed(peer, header, text, (stream.last or message).deadline)

        sink: Sink
        if is_call := header.topic in RPC_TOPICS:
            sink = Collector(header, collected)
        else:
            is_compressed = bool(header.compression) and message.form != Form.HEADER
            reader_class = TextReader if is_text(header) else ByteReader
            sink = reader_class(header, is_compressed, port.max_stream_size)
        stream = IncomingStream(peer, message, sink, self._fits, partial(self._ended, key))
        waiting_stream = self._streams[stream] = (
            None if is_call else self._guest(stream, header, sink)
        )
        if header.HasField("inline_content"):
            stream.write(header.inline_content)
            stream.close(message, {})
        else:
            self._open[key] = stream
        if stream not in self._streams:
            return None
        if waiting_stream:
            port.handlers.admit(waiting_stream)
        else:
            stream.enter(is_repeat=False)
        return stream

    def _guest(self, stream: IncomingStream, header: Header, reader: Sink) -> WaitingStream:
        message, identity = stream.first, self._peer.identity

        def enter(handler: Handler) -> None:
            is_repeat = message.id in self._sender.seen
            if not is_repeat and message.part == _FIRST:
                remember(self._begun, message.id, _MAX_STREAMS)
            # Confirmed first, because the app may answer it by leaving.
            stream.enter(is_repeat)
            if not is_repeat:
                run_app(handler, reader, identity)

        return WaitingStream(
            ("text" if is_text(header) else "byte", header.topic),
            identity,
            enter,
            turn_away=lambda _: stream.turn_away(header.topic in _SPARE_TOPICS),
            # Whether this is a repeat depends on how the first one ends.
            is_blocked=lambda: message.part == _FIRST and message.id in self._begun,
        )

    def _continue(self, key: int | str, message: Delivered, content: bytes | None) -> None:
        if not (stream := self._open.get(key)):
            return self._refuse(message)
        if content:
            stream.write(content)
        if message.form != Form.REST:
            stream.claim(message)

    def _close(self, message: Delivered, trailer: Any) -> None:
        stream = self._open.get(message.stream or trailer.stream_id)
        if trailer.reason:
            self._port.rpc.recalled(self._peer, trailer.stream_id)
            return stream.fail(trailer.reason) if stream else None
        if not stream:
            return self._refuse(message)
        # An id is free from here on. A number is not, since bytes that were asked for may follow.
        if not message.stream:
            del self._open[trailer.stream_id]
        stream.close(message, dict(trailer.attributes))

    def _ended(self, key: int | str, stream: IncomingStream, last: Delivered | None) -> None:
        if self._open.get(key) is stream:
            del self._open[key]
        if waiting_stream := self._streams.pop(stream):
            self._port.handlers.dismiss(waiting_stream)
        if last:
            self._remember(last)
        # A message of which a part is lost may come again.
        elif not stream.is_waiting or stream.first.part == _FURTHER:
            self._conclude(stream.first.id)

    def _fits(self, size: int) -> bool:
        size += OVERHEAD
        if size > self._allowance:
            self._allowance = _MAX_UNREAD - sum(stream.cost for stream in self._streams)
        if size > self._allowance:
            return False
        self._allowance -= size
        return True

    def _remember(self, message: Delivered) -> None:
        part = message.part
        if message.id and (part == _WHOLE or (part == _LAST and self._conclude(message.id))):
            remember(self._sender.seen, message.id, _MAX_MESSAGE_IDS)

    def _conclude(self, message_id: int) -> bool:
        """Returns whether the message had begun."""
        if message_id not in self._begun:
            return False
        del self._begun[message_id]
        self._port.handlers.wake_soon()
        return True

    def _refuse(self, message: Delivered) -> None:
        self._peer.link.settle(message.n, False, now())
