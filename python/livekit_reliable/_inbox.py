from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

from livekit import rtc

from . import _packets as packets
from ._frame import LINK_TOPIC
from ._handlers import Guest, Handler, Handlers
from ._link import OVERHEAD, Delivered, MiB, read_start
from ._peer import Peer
from ._protobuf import Fields
from ._readers import ByteReader, Collector, Sink, TextReader
from ._rpc import RPC_TOPICS, Rpc
from ._sdk import after, has_listener, now, remember, run_app

# Bounds for one page: its streams that are open or waiting, and what the app has not read of them.
_MAX_STREAMS = 1000
_MAX_UNREAD = 64 * MiB
_MAX_PARKED = 10_000
_MAX_PARKED_BYTES = 16 * MiB
_MAX_STREAM_IDS = 10_000
_MAX_MESSAGE_IDS = 10_000
# A copy on the link follows a plain packet sooner than this, unless another page sent it.
_COPY_WAIT = 2000
_LEGACY_CHAT_TOPIC = "lk-chat-topic"

# Where a packet stands in a message that has a `messageId`.
_WHOLE, _FIRST, _FURTHER, _LAST = range(4)


class Plain(NamedTuple):
    """Something that came from the page's identity, but not over the link."""

    size: int
    deliver: Callable[[], None]
    drop: Callable[[], None] = lambda: None
    stream_id: str = ""


@dataclass(eq=False)
class _Stream:
    id: str
    header: Delivered
    # What it holds, apart from its sink.
    size: int
    sink: Sink = field(default_factory=Sink)
    # What has come of it while it waits for its handler, with the message that brought each part.
    steps: list[tuple[int, Callable[[Sink], None]]] = field(default_factory=list)


class Inbox:
    """Gives the app what one page sends over its link, and drops the plain copies of it.

    `seen` holds the `messageId`s that the app has got from this identity, over any link.
    `greet` finds out which page holds the identity.
    """

    def __init__(
        self,
        peer: Peer,
        seen: dict[int, None],
        room: rtc.Room,
        handlers: Handlers,
        rpc: Rpc,
        emit: Callable[..., None],
        greet: Callable[[], None],
    ) -> None:
        self._peer, self._seen, self._room = peer, seen, room
        self._handlers, self._rpc, self._emit, self._greet = handlers, rpc, emit, greet
        # Those whose end has yet to come.
        self._streams: dict[str, _Stream] = {}
        self._waiting: dict[_Stream, Guest] = {}
        # Streams that began before the link, and so have no copy on it.
        self._plain_streams: set[str] = set()
        self._stream_ids: dict[str, None] = {}
        # What came since the last frame. The next shows it to be copies, and not a new page's.
        self._parked: list[Plain] = []
        self._parked_bytes = 0
        self._doubt: asyncio.TimerHandle | None = None
        # The `messageId`s that have begun and have lost nothing so far.
        self._begun: dict[int, None] = {}
        # How much more may come before the unread bytes are counted again.
        self._allowance = _MAX_UNREAD

    @property
    def has_open_streams(self) -> bool:
        return bool(self._streams or self._waiting)

    def screen(self, plain: Plain) -> None:
        if plain.stream_id in self._plain_streams:
            self._plain_streams.remove(plain.stream_id)
            return plain.deliver()
        if plain.stream_id in self._stream_ids:
            return plain.drop()
        self._doubt = self._doubt or after(_COPY_WAIT, self._greet)
        self._parked.append(plain)
        self._parked_bytes += plain.size
        if len(self._parked) > _MAX_PARKED or self._parked_bytes > _MAX_PARKED_BYTES:
            self._peer.end("overflow")

    def heard(self) -> None:
        """The page that has the link is still there."""
        for plain in self._parked:
            plain.drop()
        if self._doubt:
            self._doubt.cancel()
        self._parked, self._parked_bytes, self._doubt = [], 0, None

    def receive(self, message: Delivered, sender: rtc.RemoteParticipant) -> None:
        if message.n == 1:
            self._plain_streams = read_start(message)
            return
        try:
            self._dispatch(Fields(message.packet), message, sender)
        except Exception:
            self._settle(message, False)
            raise

    def end(self) -> None:
        if self._doubt:
            self._doubt.cancel()
        for stream in [*self._streams.values(), *self._waiting]:
            self._fail(stream, f"the link to {self._peer.identity} has ended")
        for plain in self._parked:
            plain.deliver()

    def _dispatch(self, packet: Fields, message: Delivered, sender: rtc.RemoteParticipant) -> None:
        peer, rpc = self._peer, self._rpc
        kind = max(packet.blobs.keys() - {4, 5, 17}, default=0)
        value = packet.message(kind)
        if kind in (packets.USER, packets.DTMF):
            self._announce(kind, value, message, sender)
        elif kind == packets.RPC_REQUEST:
            rpc.serve(peer, value.text(1), value.text(2), value.text(3), value.number(4))
        elif kind == packets.RPC_ACK:
            rpc.acked(peer, value.text(1))
        elif kind == packets.RPC_RESPONSE:
            rpc.answered(peer, value.text(1), packets.read_outcome(value))
        elif kind == packets.HEADER:
            self._open(packets.read_header(value), message)
        elif kind == packets.CHUNK:
            content = value.blob(3)
            self._feed(value.text(1), message, lambda sink: sink.write(content))
        elif kind == packets.TRAILER and value.text(2):
            self._fail(self._streams.get(value.text(1)), value.text(2))
        elif kind == packets.TRAILER:
            self._finish(value.text(1), value.table(3), message)
        else:
            self._settle(message, False)

    def _announce(
        self, kind: int, value: Fields, message: Delivered, sender: rtc.RemoteParticipant
    ) -> None:
        if value.text(4) == LINK_TOPIC:
            raise ValueError("a frame inside a frame")
        if message.id in self._seen:
            return
        event = "data_received" if kind == packets.USER else "sip_dtmf_received"
        # `useChat` follows each line with a copy for old clients, which no agent misses.
        if value.text(4) != _LEGACY_CHAT_TOPIC and not has_listener(self._room, event):
            return self._settle(message, False)
        self._remember(message)
        if kind == packets.USER:
            reliable = rtc.DataPacketKind.KIND_RELIABLE
            run_app(
                self._emit, event, rtc.DataPacket(value.blob(2), reliable, sender, value.text(4))
            )
        else:
            run_app(self._emit, event, rtc.SipDTMF(value.number(3), value.text(4), sender))

    def _open(self, header: packets.Header, message: Delivered) -> None:
        peer, streams = self._peer, self._streams
        remember(self._stream_ids, header.id, _MAX_STREAM_IDS)
        if header.id in streams or len(streams) >= _MAX_STREAMS or not self._fits(message):
            return self._settle(message, False)

        stream = streams[header.id] = _Stream(header.id, message, len(message.packet))
        if header.topic in RPC_TOPICS:
            stream.sink = Collector(header, lambda text: self._rpc.streamed(peer, header, text))
        else:
            guest = self._waiting[stream] = Guest(
                ("text" if header.is_text else "byte", header.topic),
                peer.identity,
                enter=lambda handler: self._enter(stream, header, handler),
                turn_away=lambda _: self._fail(stream, "no handler"),
                # Whether this is a repeat depends on how the first one ends.
                is_blocked=lambda: message.part == _FIRST and message.id in self._begun,
            )
            peer.link.hold(message.n)
            self._handlers.admit(guest)
        if (inline := header.inline) is not None:
            self._feed(header.id, message, lambda sink: sink.write(inline))
            self._finish(header.id, {}, message)

    def _enter(self, stream: _Stream, header: packets.Header, handler: Handler) -> None:
        """Only now is the stream confirmed, and only now is it clear whether it is a repeat."""
        message, steps = stream.header, stream.steps
        del self._waiting[stream]
        stream.steps, stream.size = [], len(message.packet)
        for n in (message.n, *(n for n, _ in steps)):
            self._peer.link.settle(n, True, now())
        if message.id not in self._seen:
            stream.sink = TextReader(header) if header.is_text else ByteReader(header)
            if message.part == _FIRST:
                remember(self._begun, message.id, _MAX_STREAMS)
            run_app(handler, stream.sink, self._peer.identity)
        for _, step in steps:
            step(stream.sink)
        self._peer.pump()

    def _feed(self, stream_id: str, message: Delivered, step: Callable[[Sink], None]) -> None:
        stream = self._streams.get(stream_id)
        if not stream or not self._fits(message):
            self._fail(stream, "too much of what this participant sent is unread")
            self._settle(message, False)
        elif stream in self._waiting:
            self._peer.link.hold(message.n)
            stream.steps.append((message.n, step))
            stream.size += len(message.packet) + OVERHEAD
        else:
            step(stream.sink)

    def _finish(self, stream_id: str, attributes: dict[str, str], message: Delivered) -> None:
        def finish(sink: Sink) -> None:
            sink.finish(attributes)
            self._remember(message)

        try:
            self._feed(stream_id, message, finish)
        finally:
            self._streams.pop(stream_id, None)

    def _fail(self, stream: _Stream | None, reason: str) -> None:
        if not stream:
            return
        if self._streams.get(stream.id) is stream:
            del self._streams[stream.id]
        stream.sink.fail(f"Data stream {stream.id} closed abnormally: {reason}")
        if guest := self._waiting.pop(stream, None):
            self._handlers.dismiss(guest)
            for n, _ in stream.steps:
                self._peer.link.settle(n, False, now())
            self._settle(stream.header, False)
        # A message of which a part is lost may come again.
        if not guest or stream.header.part == _FURTHER:
            self._conclude(stream.header.id)

    def _fits(self, message: Delivered) -> bool:
        size = len(message.packet) + OVERHEAD
        if size > self._allowance:
            streams = {*self._streams.values(), *self._waiting}
            self._allowance = _MAX_UNREAD - sum(each.size + each.sink.size for each in streams)
        if size > self._allowance:
            return False
        self._allowance -= size
        return True

    def _remember(self, message: Delivered) -> None:
        part = message.part
        if message.id and (part == _WHOLE or (part == _LAST and self._conclude(message.id))):
            remember(self._seen, message.id, _MAX_MESSAGE_IDS)

    def _conclude(self, message_id: int) -> bool:
        """Returns whether the message had begun."""
        if message_id not in self._begun:
            return False
        del self._begun[message_id]
        self._handlers.wake_soon()
        return True

    def _settle(self, message: Delivered, is_taken: bool) -> None:
        self._peer.link.settle(message.n, is_taken, now())
        self._peer.pump()
