from __future__ import annotations

from collections.abc import AsyncIterator

from . import _packets as packets
from ._bodies import Body
from ._frame import Form
from ._link import Message
from ._linked_page import LinkedPage
from ._outbox import Route
from ._packets import Header
from ._sdk import StreamError, now

# A smaller chunk, such as a word of a transcript, never waits for a link's window.
_MIN_PACED_CHUNK = 1024


class LinkOnlyStream:
    """A stream that only links bring. Making one sends its header."""

    def __init__(self, route: Route, header: Header, on_behalf_of: str | None = None) -> None:
        self._route, self._header = route, header
        self._index = 0
        packet = packets.encode(stream_header=header, participant_identity=on_behalf_of)
        self._send(route.first(packet, header.topic, Form.PACKET))

    def has(self, peer: LinkedPage) -> bool:
        return peer in self._route.peers

    async def write(self, data: bytes) -> None:
        header = self._header
        for content in packets.split(data, packets.is_text(header) and not header.compression):
            for peer in self._route.peers if len(content) >= _MIN_PACED_CHUNK else ():
                await peer.room()
            packet = packets.chunk(header.stream_id, self._index, content)
            self._index += 1
            self._send(Message(packet, is_directed=True))
        await self._route.pace()

    async def write_all(self, blocks: AsyncIterator[bytes]) -> None:
        """Writes all of its content, and closes it."""
        try:
            async for block in blocks:
                if all(peer.link.end for peer in self._route.peers):
                    return
                await self.write(block)
        except OSError as error:
            self.close(str(error))
            raise StreamError(str(error)) from error
        self.close()

    def close(self, reason: str = "", attributes: dict[str, str] | None = None) -> None:
        packet = packets.trailer(self._header.stream_id, reason, attributes)
        self._send(Message(packet, is_directed=True))

    def _send(self, message: Message) -> None:
        for peer in self._route.peers:
            peer.send(message)


class NamedStream:
    """A stream that the SDK sends in the ordinary ("plain") way. Each link carries only its header,
    progress and trailer, and keeps its bytes in case the page asks for a repair.
    """

    def __init__(self, route: Route) -> None:
        self._route = route
        self._bodies: dict[LinkedPage, Body] = {}
        self._header, self._header_packet = Header(), b""
        self._size = 0

    def has(self, peer: LinkedPage) -> bool:
        return peer in self._bodies

    def keep_place(self, size: int) -> None:
        """Reserves the stream's place in each link's order, since the SDK returns its info only
        after sending it.
        """
        for peer in self._route.peers:
            peer.send(Message(b"", Form.PLACE, self._body_for(peer).stream, size))

    def name_whole(self, header: Header, content: bytes) -> None:
        """Puts a stream that the SDK has fully sent on the links. If `content` is incomplete, a
        repair request gets an error.
        """
        self.name(header)
        is_kept = len(content) == header.total_length
        chunks = list(packets.split(content, packets.is_text(header))) if is_kept else []
        for peer, body in self._bodies.items():
            if not is_kept:
                body.start = body.size = header.total_length
            for chunk in chunks:
                peer.bodies.write(body, chunk, now())
        self.close()

    def name(self, header: Header, on_behalf_of: str | None = None) -> None:
        packet = packets.encode(stream_header=header, participant_identity=on_behalf_of)
        self._header, self._header_packet = header, packet
        for peer in self._route.peers:
            stream = self._body_for(peer).stream
            peer.send(self._route.first(packet, header.topic, Form.HEADER, stream))

    def join(self, peer: LinkedPage) -> None:
        """Lets a link that began after the header repair the rest."""
        peer.send(Message(self._header_packet, Form.EARLIER_HEADER, self._body_for(peer).stream))

    async def write(self, data: bytes) -> None:
        """Keeps bytes that the SDK has sent, for repair."""
        chunks = list(packets.split(data, packets.is_text(self._header)))
        self._size += len(data)
        for peer, body in list(self._bodies.items()):
            for chunk in chunks:
                peer.bodies.write(body, chunk, now())
            if peer.link.end:
                del self._bodies[peer]
            peer.pump()

    def close(self, reason: str = "", attributes: dict[str, str] | None = None) -> None:
        trailer = packets.trailer(self._header.stream_id, reason, attributes)
        for peer, body in self._bodies.items():
            peer.bodies.close(body, trailer, now())
            peer.pump()
        self._bodies.clear()

    def _body_for(self, peer: LinkedPage) -> Body:
        if peer not in self._bodies:
            self._bodies[peer] = peer.bodies.open(self._route.is_directed, self._size)
        return self._bodies[peer]
