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

# Limits for each page: the number of open streams, and the bytes that the agent's app has not read.
_MAX_STREAMS = 1000
_MAX_UNREAD = 64 * MiB
_MAX_STREAM_ID_LENGTH = 1024
_MAX_MESSAGE_IDS = 10_000
# LiveKit's UI components send these topics whether or not the agent uses them, so a missing handler
# is not reported to the page as a failure.
_IGNORABLE_TOPICS = ("lk-chat-topic", "lk.agent.pre-connect-audio-buffer")

# Where a packet stands in a message that has a `messageId`.
_WHOLE, _FIRST, _FURTHER, _LAST = range(4)


@dataclass
class Sender:
    """Deduplication state for one identity, which outlives its links."""

    held: HeldPackets
    # The `messageId`s that have been delivered to the app.
    seen: dict[int, None] = field(default_factory=dict)


@dataclass
class FromPagePort:
    room: rtc.Room
    handlers: Handlers
    rpc: Rpc
    # Plain packets whose sender the room did not list.
    unattributed: HeldPackets
    # The longest stream that the room accepts.
    max_stream_size: int
    # The room's own `emit`.
    emit: Callable[..., None]


def event_key(packet: rtc.DataPacket | rtc.SipDTMF) -> Hashable:
    """The key that matches a packet's plain copy with its copy on the link."""
    if isinstance(packet, rtc.SipDTMF):
        return (packet.code, packet.digit)
    return data_key(packet.data, packet.topic)


class FromPage:
    """Delivers one page's link messages to the agent's app, in order. A broadcast also arrives
    outside the link, as a "plain" copy. The link's message identifies ("names") that copy, and only
    one of the two is delivered.
    """

    def __init__(self, peer: LinkedPage, sender: Sender, port: FromPagePort) -> None:
        self._peer, self._sender, self._port = peer, sender, port
        # The streams that are open or wait for a handler, each with its place in the waiting room.
        self._streams: dict[IncomingStream, WaitingStream | None] = {}
        # Streams that await their trailer: by the link's stream number if the body is sent plainly,
        # or else by stream id.
        self._open: dict[int | str, IncomingStream] = {}
        # Streams that the link has named, but whose plain copy the SDK has not delivered yet.
        self._awaited: dict[Hashable, IncomingStream] = {}
        # The `messageId`s of multi-part messages that are under way with no part lost.
        self._begun: dict[int, None] = {}
        # How many more bytes may arrive before the unread total must be recounted.
        self._allowance = _MAX_UNREAD

    @property
    def has_open_streams(self) -> bool:
        return bool(self._streams)

    def adopt(self, plain: Plain) -> bool:
        """Attaches a plain stream to the link's stream that awaits it. Returns whether one did."""
        if stream := self._awaited.pop(plain.key, None):
            stream.read_plain(plain.reader)
        return stream is not None

    def repair_plain_streams(self) -> None:
        """Asks the page to send the rest of each open plain stream over the link. Chunks may have
        been lost, which not every SDK version detects.
        """
        for stream in list(self._streams):
            stream.ask_for_rest()

    def receive(self, message: Delivered | None, origin: rtc.RemoteParticipant) -> None:
        """Handles a frame and the message that it completes, if any. Fails if that is malformed."""
        try:
            deliver = message and self._read(message, origin)
            # Release held packets that the link will never name first: they predate this message.
            self._sender.held.heard()
            self._port.unattributed.heard()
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
        """Decodes a message and claims its plain copy. Returns the function that delivers it."""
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
        if kind == "rpc_response" and packet.rpc_response.compressed_payload:
            return partial(self._refuse, message)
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
            if message.id in self._sender.seen:
                return
            is_ignorable = getattr(packet, "topic", None) in _IGNORABLE_TOPICS
            if not is_ignorable and not has_listener(self._port.room, event):
                return self._refuse(message)
            self._remember(message)
            if not copy or copy.deliver:
                run_app(self._port.emit, event, packet)

        return deliver

    def _read_header(self, message: Delivered, header: Header) -> Callable[[], None]:
        is_known = header.WhichOneof("content_header") and header.compression <= 1
        if not is_known or len(header.stream_id) > _MAX_STREAM_ID_LENGTH:
            raise ValueError("a stream header that cannot be read")
        key = stream_key(header.stream_id, header.timestamp)
        copy = self._claim(key) if message.form else None
        # The plain copy has gone on to the app. Confirm only a single-packet stream, since a longer
        # one may have lost chunks.
        if copy and not copy.deliver:
            if message.form != Form.COPY:
                return partial(self._refuse, message)
            return partial(self._confirm_when_taken, message, copy)

        def deliver() -> None:
            stream = self._begin(message, header)
            if copy:
                (stream.read_plain if stream else discard)(copy.reader)
            elif stream and message.form == Form.HEADER:
                remember(self._awaited, key, _MAX_STREAMS, stream)

        return deliver

    def _confirm_when_taken(self, message: Delivered, plain: Plain) -> None:
        """A plain stream that has gone on to the app may still wait for a handler, and get none."""

        def settle(is_taken: bool) -> None:
            if is_taken:
                self._remember(message)
            self._peer.link.settle(message.n, is_taken, now())
            self._peer.pump()

        self._peer.link.hold(message.n)
        plain.on_settled = settle
        if plain.is_taken is not None:
            settle(plain.is_taken)

    def _claim(self, key: Hashable) -> Plain | None:
        held = self._sender.held
        copy = held.claim(key) or self._port.unattributed.claim(key)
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
            None if is_call else self._make_waiting_stream(stream, header, sink)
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

    def _make_waiting_stream(
        self, stream: IncomingStream, header: Header, reader: Sink
    ) -> WaitingStream:
        message, identity = stream.first, self._peer.identity

        def enter(handler: Handler) -> None:
            is_repeat = message.id in self._sender.seen
            if not is_repeat and message.part == _FIRST:
                remember(self._begun, message.id, _MAX_STREAMS)
            # Confirm before the handler runs, because the handler may disconnect the room.
            stream.enter(is_repeat)
            if not is_repeat:
                run_app(handler, reader, identity)

        return WaitingStream(
            ("text" if is_text(header) else "byte", header.topic),
            identity,
            enter,
            expire=lambda _: stream.expire(header.topic in _IGNORABLE_TOPICS),
            # A retry with the same `messageId` waits: it is a duplicate only if the first attempt
            # completes.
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
            self._port.rpc.cancelled(self._peer, trailer.stream_id)
            return stream.fail(trailer.reason) if stream else None
        if not stream:
            return self._refuse(message)
        # The trailer frees a stream id for reuse. A stream number stays open, because retransmitted
        # bytes may follow the trailer.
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
        # This part failed, so forget the message as under way and let the page retry it.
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
        """Marks a multi-part message as no longer under way. Returns whether it was."""
        if message_id not in self._begun:
            return False
        del self._begun[message_id]
        self._port.handlers.wake_soon()
        return True

    def _refuse(self, message: Delivered) -> None:
        self._peer.link.settle(message.n, False, now())
