"""A room with no connection, pages that speak the link's protocol to it, and a virtual clock."""

import asyncio
import json
import selectors
from types import SimpleNamespace

from livekit import rtc

from livekit_reliable import _packets as packets
from livekit_reliable import reliable
from livekit_reliable._frame import LINK_TOPIC, read_frame, write_frame
from livekit_reliable._link import Link, Message
from livekit_reliable._protobuf import Fields, write
from livekit_reliable._sdk import after, now, spawn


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


class LocalParticipant:
    identity = "agent"

    def __init__(self, room):
        self.room = room
        self._rpc_handlers = {}
        # What the SDK was asked to send, frames and greetings apart.
        self.plain = []

    async def publish_data(self, payload, *, destination_identities, topic=""):
        if topic != LINK_TOPIC:
            self.plain.append((payload.decode(), destination_identities))
        elif page := self.room.pages.get(destination_identities[0]):
            page.hear(payload)

    async def perform_rpc(self, *, destination_identity, method, **_):
        self.room.greeted.append(destination_identity)
        if destination_identity not in self.room.pages:
            raise rtc.RpcError(1400, "Method not supported")
        # One that may not publish data never answers.
        if not self.room.pages[destination_identity]:
            await asyncio.sleep(7)
            raise rtc.RpcError(1501, "Connection timeout")
        self.room.pages[destination_identity].greet(*map(int, method.split("/")[2:]))

    async def send_text(self, text, *, destination_identities):
        await asyncio.sleep(self.room.sdk_delay)
        self.plain.append((text, destination_identities))
        return SimpleNamespace(stream_id="chosen by the SDK")

    async def stream_text(self, *, destination_identities, **_):
        async def write_text(text):
            self.plain.append((text, destination_identities))

        return SimpleNamespace(write=write_text)

    def register_rpc_method(self, name, handler):
        self._rpc_handlers[name] = handler

    def unregister_rpc_method(self, name):
        pass

    add_rpc_interceptor = remove_rpc_interceptor = None


class Room(rtc.Room):
    local_participant = None

    def __init__(self):
        super().__init__()
        self.local_participant = LocalParticipant(self)
        self.pages, self.greeted, self.sdk_delay = {}, [], 0

    def isconnected(self):
        return True

    async def disconnect(self):
        pass

    def list(self, identity, kind=0):
        self.remote_participants[identity] = SimpleNamespace(identity=identity, kind=kind)
        self.emit("participant_connected", self.remote_participants[identity])

    def unlist(self, identity, reason=None):
        del self.remote_participants[identity]
        gone = SimpleNamespace(identity=identity, disconnect_reason=reason)
        self.emit("participant_disconnected", gone)

    def data(self, identity, data, topic=""):
        sender, kind = self.remote_participants.get(identity), rtc.DataPacketKind.KIND_RELIABLE
        self.emit("data_received", rtc.DataPacket(data, kind, sender, topic))

    def stream(self, identity, topic, stream_id):
        """A stream that the SDK itself has received."""

        async def read_all():
            return f"plain {stream_id}"

        info = SimpleNamespace(stream_id=stream_id)
        reader = SimpleNamespace(info=info, read_all=read_all, close=lambda: None)
        self._text_stream_handlers[topic](reader, identity)


def covers(ranges, n):
    return any(low < n <= high for low, high in zip(ranges[::2], ranges[1::2]))


class Page:
    def __init__(self, room, identity, plain_streams=()):
        self.room, self.identity, self.plain_streams = room, identity, list(plain_streams)
        self.link = self.start = None
        self.is_online = True
        # Pairs of a packet's kind and its fields.
        self.got = []
        # By name: whether the agent's app got the message.
        self.outcomes = {}
        self.last, self.names, self.stamps = 1, {}, {}
        room.pages[identity] = self
        room.list(identity)
        self.tick()

    @property
    def texts(self):
        at = {packets.USER: 2, packets.CHUNK: 3, packets.HEADER: 11}
        return [value.text(at[kind]) for kind, value in self.got if value.text(at.get(kind, 0))]

    def greet(self, offer, current):
        if self.is_online and self.link and self.link.id in (offer, current):
            self.link.poke(now())
        elif self.is_online:
            self.link, self.last = Link(offer, 20, now()), 1
            self.link.start(self.plain_streams)
        self.pump()

    def hear(self, data):
        frame = read_frame(data)
        if not self.is_online or not self.link or frame.link != self.link.id:
            return
        for n in [n for n in self.names if n <= frame.have and not covers(frame.waiting, n)]:
            self.outcomes[self.names.pop(n)] = not covers(frame.holes, n)
        message = self.link.handle(frame, now())
        if message and message.n == 1:
            self.start = json.loads(message.packet)
        elif message:
            packet = Fields(message.packet)
            self.got.append((max(packet.blobs), packet.message(max(packet.blobs))))
        after(0, self.pump)

    def send(self, packet, name=None, **stamp):
        self.link.send(Message(packet), now())
        self.last += -(-len(packet) // 16_000)
        self.stamps[self.last] = stamp
        if name:
            self.names[self.last] = name
        self.pump()

    def text(self, topic, stream_id, text=None, compression=None, **stamp):
        """The header of a text stream, which is all of it if there is a `text`."""
        header = write((1, stream_id), (3, topic), (9, b""), (11, text), (12, compression))
        self.send(write((packets.HEADER, header)), stream_id, **stamp)

    def answer(self):
        request = [value for kind, value in self.got if kind == packets.RPC_REQUEST][-1]
        self.send(packets.rpc_response(request.text(1), "done"))

    def tick(self):
        self.pump()
        after(50, self.tick)

    def pump(self):
        while self.link and (frame := self.link.poll(now())):
            frame = frame if frame.kind else frame._replace(**self.stamps.get(frame.n, {}))
            if self.is_online and self.room.pages.get(self.identity) is self:
                self.room.data(self.identity, write_frame(frame), LINK_TOPIC)


class Call:
    async def begin(self, prepare=lambda: None, is_listening=True):
        self.room, self.failures, self.got = Room(), [], []
        self.me = self.room.local_participant
        prepare()
        reliable(self.room, on_delivery_failed=self.failures.append if is_listening else None)
        self.room.on("data_received", lambda packet: self.got.append(packet.data.decode()))
        self.alice = Page(self.room, "alice")
        await asyncio.sleep(0.1)

    def publish(self, text, *to):
        return spawn(self.me.publish_data(text, destination_identities=list(to)))

    def perform(self, timeout):
        async def perform():
            try:
                return await self.me.perform_rpc(
                    destination_identity="alice",
                    method="tool",
                    payload="",
                    response_timeout=timeout,
                )
            except rtc.RpcError as error:
                return error.code

        return spawn(perform())

    def read(self, topic):
        async def read(reader):
            self.got.append(await reader.read_all())

        self.room.register_text_stream_handler(topic, lambda reader, _: spawn(read(reader)))
