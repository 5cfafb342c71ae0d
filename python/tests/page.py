"""A page that speaks the link's protocol, and does nothing else unless a test tells it to."""

import struct
from math import inf

from livekit.protocol.models import DataPacket

from livekit_reliable._frame import LINK_TOPIC, Flag, Form, read_frame, write_frame
from livekit_reliable._link import Link, Message
from livekit_reliable._packets import encode
from livekit_reliable._sdk import after, now

CONTENT = {
    "user": "payload",
    "rpc_request": "payload",
    "stream_chunk": "content",
    "stream_header": "inline_content",
}


def user(payload, topic=""):
    return encode(user={"payload": payload, "topic": topic})


def request(request_id, method, payload="", timeout=15_000):
    fields = {"id": request_id, "method": method, "payload": payload}
    return encode(rpc_request={**fields, "response_timeout_ms": timeout})


class Page:
    def __init__(self, room, identity):
        self.room, self.identity = room, identity
        self.link = None
        self.is_online = True
        # The bytes per millisecond that reach it. The server queues the rest.
        self.rate, self.latency, self.busy_until = inf, 0, 0
        # What its app makes of each message. Unless it is taken, it waits or is refused.
        self.outcome = "taken"
        # All messages, and the `DataPacket`s among them.
        self.messages, self.got = [], []
        # By name: whether the agent's app got the message.
        self.outcomes = {}
        # By number: the `messageId` fields, which only a page writes.
        self.last, self.stamps = 0, {}
        self.spoke_at = -inf
        room.pages[identity] = self
        room.list(identity)
        self.tick()
        self.beat()

    @property
    def is_watched(self):
        return bool(self.link and self.link.peer_flags & Flag.WATCHES)

    @property
    def contents(self):
        """The payloads and chunks that it got."""
        kinds = [(packet, packet.WhichOneof("value")) for packet in self.got]
        found = [getattr(getattr(p, kind), CONTENT[kind]) for p, kind in kinds if kind in CONTENT]
        return [each.encode() if isinstance(each, str) else each for each in found if each]

    @property
    def texts(self):
        return [content.decode() for content in self.contents]

    @property
    def forms(self):
        return [message.form for message in self.messages]

    def of(self, form):
        return [message for message in self.messages if message.form == form]

    def greet(self, offer, current):
        if not self.is_online:
            return
        if not self.link or self.link.id not in (offer, current):
            self.link, self.last, self.stamps = Link(offer, 20, now(), self.settled), 0, {}
        self.link.resync(now())
        self.pump()

    def settled(self, message, outcome):
        if message.topic and outcome != "waiting":
            self.outcomes[message.topic] = outcome == "taken"

    def hear(self, data):
        self.busy_until = max(self.busy_until, now()) + len(data) / self.rate
        if delay := self.busy_until + self.latency - now():
            after(delay, lambda: self.handle(data))
        else:
            self.handle(data)

    def handle(self, data):
        frame = read_frame(data)
        if not self.is_online or not self.link or frame.link != self.link.id:
            return
        after(0, self.pump)
        if not (message := self.link.handle(frame, now())):
            return
        self.messages.append(message)
        if message.packet and message.form != Form.REST:
            self.got.append(DataPacket.FromString(message.packet))
        if self.outcome == "waiting":
            self.link.hold(message.n)
        elif self.outcome == "refused":
            self.link.settle(message.n, False, now())

    def send(self, packet, name=None, form=Form.PACKET, stream=0, size=0, **stamp):
        self.link.send(Message(packet, form, stream, size, topic=name), now())
        self.last += max(1, -(-len(packet) // 16_000))
        self.stamps[self.last] = stamp
        self.pump()

    def name(self, text):
        """Names a data packet that it has sent plainly."""
        self.send(user(text.encode()), text, Form.COPY)

    def text(self, topic, stream_id, text=None, fields=(), **more):
        """The header of a text stream, which is all of it if there is a `text`."""
        header = {"stream_id": stream_id, "topic": topic, "inline_content": text and text.encode()}
        packet = encode(stream_header={**header, "text_header": {}, **dict(fields)})
        self.send(packet, stream_id, **more)

    def answer(self):
        """Answers the last request."""
        headers = [packet.stream_header for packet in self.got]
        last = [header for header in headers if header.topic == "lk.rpc_request"][-1]
        self.send(encode(rpc_response={"request_id": last.stream_id, "payload": "done"}))

    def tick(self):
        self.pump()
        after(50, self.tick)

    def beat(self):
        after(400, self.beat)
        if self.is_watched and self.is_online and self.room.pages.get(self.identity) is self:
            beat = struct.pack(">4d", self.link.id, now(), 400, now() - self.spoke_at)
            self.room.beat(self.identity, beat)

    def pump(self):
        while self.link and (frame := self.link.poll(now())):
            frame = frame if frame.kind else frame._replace(**self.stamps.get(frame.n, {}))
            if self.is_online and self.room.pages.get(self.identity) is self:
                self.room.data(self.identity, write_frame(frame), LINK_TOPIC)
