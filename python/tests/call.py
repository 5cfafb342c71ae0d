"""A room with no connection, and an agent and a linked page in it, on a virtual clock."""

import asyncio
import os
import selectors
from types import SimpleNamespace

from livekit import rtc
from page import Page

from livekit_reliable import reliable
from livekit_reliable._frame import LINK_TOPIC
from livekit_reliable._sdk import spawn


class VirtualLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer where another loop would wait for it."""

    def __init__(self):
        self.clock = 0.0
        loop = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.clock += timeout + 1e-9 if timeout else 0
                return super().select(0)

        super().__init__(Selector())

    def time(self):
        return self.clock

    def run_in_executor(self, executor, work, *args):
        """Not in a thread, or the clock would run on meanwhile."""
        done = self.create_future()
        done.set_result(work(*args))
        return done


class Writer:
    def __init__(self, local, info, to):
        self.local, self.info, self.to = local, info, to

    async def aclose(self, *, reason="", attributes=None):
        pass


class TextWriter(Writer):
    async def write(self, text):
        await self.local.send(text, "", self.to)


class ByteWriter(Writer):
    async def write(self, data):
        await self.local.send(data, "", self.to)


class LocalParticipant:
    identity = "agent"

    def __init__(self, room):
        self.room = room
        self._rpc_handlers, self._rpc_interceptors = {}, []
        # What the SDK was asked to send to others, frames and greetings apart, and to ourselves.
        self.plain, self.rehearsed = [], []
        # How long each of its next sends takes.
        self.delays = []

    async def publish_data(self, payload, *, destination_identities=None, topic=""):
        if topic != LINK_TOPIC:
            await self.send(payload, topic, destination_identities)
        elif page := self.room.pages.get(destination_identities[0]):
            page.hear(payload)

    async def perform_rpc(self, *, destination_identity, method, payload, response_timeout=None):
        for layer in self._rpc_interceptors:
            await layer.intercept_outgoing(
                SimpleNamespace(method=method), lambda _: asyncio.sleep(0)
            )
        self.room.greeted.append(destination_identity)
        if destination_identity not in self.room.pages:
            raise rtc.RpcError(1400, "Method not supported")
        # One that may not publish data never answers.
        if not self.room.pages[destination_identity]:
            await asyncio.sleep(7)
            raise rtc.RpcError(1501, "Connection timeout")
        self.room.pages[destination_identity].greet(*map(int, method.split("/")[2:]))

    async def send_text(self, text, *, destination_identities=None, topic=""):
        await self.send(text, topic, destination_identities)
        return rtc.TextStreamInfo("chosen by the SDK", "", topic, 1, len(text.encode()), {}, [])

    async def send_file(self, file_path, *, destination_identities=None, topic=""):
        size = os.stat(file_path).st_size
        await self.send(f"{size} bytes", topic, destination_identities)
        return rtc.ByteStreamInfo("chosen by the SDK", "", topic, 1, size, {}, "file")

    async def stream_text(self, *, destination_identities=None, topic="", stream_id="s"):
        await self.judge(topic)
        info = rtc.TextStreamInfo(stream_id, "", topic, 1, None, {}, [])
        return TextWriter(self, info, destination_identities)

    async def stream_bytes(self, name, *, destination_identities=None, topic=""):
        await self.judge(topic)
        info = rtc.ByteStreamInfo("s", "", topic, 1, None, {}, name)
        return ByteWriter(self, info, destination_identities)

    def register_rpc_method(self, name, handler):
        self._rpc_handlers[name] = handler

    def unregister_rpc_method(self, name):
        pass

    def add_rpc_interceptor(self, interceptor):
        self._rpc_interceptors.append(interceptor)

    def remove_rpc_interceptor(self, interceptor):
        pass

    async def send(self, content, topic, to):
        await self.judge(topic)
        if to == [self.identity]:
            self.rehearsed.append(content)
        else:
            self.plain.append((content, to))

    async def judge(self, topic):
        if self.delays:
            await asyncio.sleep(self.delays.pop(0))
        if topic == "refused":
            raise TypeError("refused by the SDK")


class PlainReader:
    """The SDK's reader of a stream, which a test feeds."""

    def __init__(self, stream_id):
        self.info = SimpleNamespace(stream_id=stream_id, timestamp=0)
        self.is_discarded = False
        self.chunks = asyncio.Queue()

    def write(self, text):
        self.chunks.put_nowait(text)

    def end(self):
        self.write(StopAsyncIteration())

    def fail(self):
        self.write(rtc.StreamError("a chunk is missing"))

    def close(self):
        self.is_discarded = True

    def __aiter__(self):
        return self

    async def __anext__(self):
        if isinstance(chunk := await self.chunks.get(), Exception):
            raise chunk
        return chunk


class Room(rtc.Room):
    local_participant = None
    departure_timeout = 20

    def __init__(self):
        super().__init__()
        self.local_participant = LocalParticipant(self)
        self.pages, self.greeted = {}, []

    def isconnected(self):
        return True

    async def connect(self, url, token, options):
        pass

    async def disconnect(self):
        pass

    def list(self, identity, kind=0, attributes=()):
        permissions = SimpleNamespace(can_publish_data=True)
        self.remote_participants[identity] = SimpleNamespace(
            identity=identity, kind=kind, attributes=dict(attributes), permissions=permissions
        )
        self.emit("participant_connected", self.remote_participants[identity])

    def unlist(self, identity, reason=None):
        del self.remote_participants[identity]
        gone = SimpleNamespace(identity=identity, disconnect_reason=reason)
        self.emit("participant_disconnected", gone)

    def data(self, identity, data, topic=""):
        sender, kind = self.remote_participants.get(identity), rtc.DataPacketKind.KIND_RELIABLE
        self.emit("data_received", rtc.DataPacket(data, kind, sender, topic))

    def beat(self, identity, data):
        sender, kind = self.remote_participants.get(identity), rtc.DataPacketKind.KIND_LOSSY
        self.emit("data_received", rtc.DataPacket(data, kind, sender, LINK_TOPIC))

    def stream(self, identity, topic, stream_id):
        """A stream that the SDK itself has received."""
        reader = PlainReader(stream_id)
        self._text_stream_handlers[topic](reader, identity)
        return reader


class Call:
    async def begin(self, prepare=lambda: None, is_listening=True, options=None):
        self.room, self.failures, self.got = Room(), [], []
        self.me = self.room.local_participant
        prepare()
        reliable(self.room, on_delivery_failed=self.failures.append if is_listening else None)
        await self.room.connect("", "", options)
        self.room.on("data_received", lambda packet: self.got.append(packet.data.decode()))
        self.alice = Page(self.room, "alice")
        await asyncio.sleep(0.1)

    def publish(self, text, *to, topic=""):
        return spawn(self.me.publish_data(text, destination_identities=list(to), topic=topic))

    def perform(self, timeout):
        async def perform():
            try:
                return await self.me.perform_rpc(
                    destination_identity="alice",
                    method="tool",
                    payload="x",
                    response_timeout=timeout,
                )
            except rtc.RpcError as error:
                return error.code

        return spawn(perform())

    def read(self, topic):
        async def read(reader):
            if isinstance(reader, PlainReader):
                return self.got.append(f"plain {reader.info.stream_id}")
            text = ""
            try:
                async for chunk in reader:
                    text += chunk
            except rtc.StreamError as error:
                text += f", then {error}"
            self.got.append(text)

        self.room.register_text_stream_handler(topic, lambda reader, _: spawn(read(reader)))
