"""Wraps the SDK's methods that send a whole message. Every call still goes to the SDK, which
validates the arguments and builds the result. If only links carry the message, that call is a dry
run addressed to the agent itself, which the server drops. Otherwise the SDK sends an ordinary
("plain") copy, and each link identifies ("names") it. Content of an unexpected type is left to the
SDK.
"""

from __future__ import annotations

import asyncio
import mimetypes
import os
from collections.abc import AsyncIterator, Awaitable
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable
from weakref import WeakValueDictionary

from livekit import rtc
from livekit.protocol.models import DataStream, UserPacket

from . import _packets as packets
from ._frame import Form
from ._link import MAX_BACKLOG
from ._outbox import Outbox, Route
from ._outgoing_streams import LinkOnlyStream, NamedStream
from ._packets import CHUNK_SIZE, Header
from ._sdk import SdkCall, finish, replace_method, spawn

# Content up to this size goes in one packet of a link. With a plain copy, it then travels twice.
_MAX_COPIED = 4096
_MAX_INLINE = CHUNK_SIZE
# How much is read or compressed at a time.
_BLOCK_SIZE = 16 * CHUNK_SIZE

_BYTES = (bytes, bytearray, memoryview)


class Sending:
    def __init__(self, local: rtc.LocalParticipant, outbox: Outbox) -> None:
        self._local, self._outbox = local, outbox
        self._turns_by_size: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        replace_method(local, "publish_data", self._publish_data)
        replace_method(local, "send_text", lambda call: self._send(call, "text", str))
        replace_method(local, "send_bytes", lambda call: self._send(call, "data", bytes))
        replace_method(local, "send_file", self._send_file)

    def _publish_data(self, call: SdkCall) -> Awaitable[None] | None:
        route, given = self._route(call), call.arguments["payload"]
        is_usual = isinstance(given, (str, *_BYTES))
        if not route.peers or not is_usual or not call.arguments.get("reliable", True):
            return None
        payload = given.encode() if isinstance(given, str) else bytes(given)
        # The dry run gets a large payload in full, so that the SDK applies its size limit.
        sample = payload if len(payload) > CHUNK_SIZE else payload[:1]
        accepted = self._dry_run(call, payload=sample) if route.is_link_only else call.start()
        topic = call.arguments.get("topic") or ""
        return self._send_packet(
            route,
            topic,
            accepted,
            lambda _: packets.encode(user=UserPacket(payload=payload, topic=topic)),
        )

    def _send(self, call: SdkCall, parameter: str, kind: type) -> Awaitable[Any] | None:
        route, given = self._route(call), call.arguments[parameter]
        if not route.peers or not isinstance(given, kind):
            return None
        content = given.encode() if isinstance(given, str) else call.arguments[parameter]
        size = len(content)

        def describe(info: Any) -> Header:
            return packets.to_header(info, size, call.arguments.get("reply_to_id"))

        if route.is_link_only:
            sent = spawn(_corrected(self._dry_run(call, **{parameter: kind()}), size=size))
        elif size > _MAX_COPIED:
            return self._send_plainly(call, route, size, describe, content)
        else:
            sent = call.start()
        if size <= _MAX_INLINE:
            compresses = _may_compress(call) and all(peer.can_inflate for peer in route.peers)
            return self._send_packet(
                route,
                call.arguments.get("topic") or "",
                sent,
                lambda info: packets.inline(describe(info), content, compresses),
            )
        return self._send_over_links(call, route, sent, describe, lambda: _blocks_of(content))

    def _send_file(self, call: SdkCall) -> Awaitable[Any] | None:
        route, path = self._route(call), call.arguments["file_path"]
        if not route.peers or not isinstance(path, str) or not os.path.isfile(path):
            return None
        size = os.path.getsize(path)

        def describe(info: Any) -> Header:
            return packets.to_header(info, size)

        if not route.is_link_only:
            content = spawn(asyncio.to_thread(_keep, path))
            return self._send_plainly(call, route, size, describe, content)
        mime_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
        empty = self._dry_run(call, file_path=os.devnull)
        sent = spawn(_corrected(empty, size=size, name=os.path.basename(path), mime_type=mime_type))
        return self._send_over_links(call, route, sent, describe, lambda: _blocks_in(path))

    def _route(self, call: SdkCall) -> Route:
        return self._outbox.route(call.arguments.get("destination_identities"))

    def _dry_run(self, call: SdkCall, **content: object) -> asyncio.Future[Any]:
        return call.start(destination_identities=[self._local.identity], **content)

    def _send_packet(
        self,
        route: Route,
        topic: str,
        accepted: asyncio.Future[Any],
        make_packet: Callable[[Any], bytes],
    ) -> Awaitable[Any]:
        def commit(result: Any) -> None:
            form = Form.PACKET if route.is_link_only else Form.COPY
            message = route.first(make_packet(result), topic, form)
            for peer in route.peers:
                peer.send(message)

        async def send(turn: Awaitable[None]) -> Any:
            await turn
            await route.pace()
            return accepted.result()

        return finish(send(self._outbox.in_turn(route.peers, accepted, commit)))

    def _send_over_links(
        self,
        call: SdkCall,
        route: Route,
        accepted: asyncio.Future[Any],
        describe: Callable[[Any], Header],
        read: Callable[[], AsyncIterator[bytes]],
    ) -> Awaitable[Any]:
        """Sends a separate stream over each link, so that a slow page does not delay the others."""

        def begin(info: Any) -> list[Awaitable[None]]:
            page_writes: list[Awaitable[None]] = []
            for peer in route.peers:
                header = describe(info)
                if _may_compress(call) and peer.can_inflate:
                    header.compression = DataStream.DEFLATE_RAW
                stream = LinkOnlyStream(route._replace(peers=[peer]), header)
                page_writes.append(
                    stream.write_all(_deflated(read()) if header.compression else read())
                )
            return page_writes

        async def send(turn: Awaitable[list[Awaitable[None]]]) -> Any:
            await asyncio.gather(*await turn)
            return accepted.result()

        return finish(route.track(send(self._outbox.in_turn(route.peers, accepted, begin))))

    def _send_plainly(
        self,
        call: SdkCall,
        route: Route,
        size: int,
        describe: Callable[[Any], Header],
        content: bytes | Awaitable[bytes],
    ) -> Awaitable[Any]:
        """Has the SDK send a stream, and the links name it."""
        stream = NamedStream(route)
        placed = self._outbox.in_turn(route.peers, None, lambda _: stream.keep_place(size))
        # A page knows a stream by its size until it is named, so those of one size take turns.
        turn = self._turns_by_size.setdefault(size, asyncio.Lock())

        async def send() -> Any:
            async with turn:
                sent = call.start()
                await asyncio.wait([sent, placed])
                if sent.exception():
                    stream.close("it could not be sent")
                header = describe(sent.result())
                stream.name_whole(header, content if isinstance(content, bytes) else await content)
            await route.pace()
            return sent.result()

        return finish(route.track(send()))


def _may_compress(call: SdkCall) -> bool:
    return bool(call.arguments.get("compress", True))


async def _corrected(info: Awaitable[Any], **fields: object) -> Any:
    """The info of a stream that was sent with no content, as it would be with it."""
    return replace(await info, **fields)


def _keep(path: str) -> bytes:
    """What can be kept of a file for its repair."""
    try:
        return Path(path).read_bytes() if os.path.getsize(path) <= MAX_BACKLOG else b""
    except OSError:
        return b""


async def _blocks_of(content: bytes) -> AsyncIterator[bytes]:
    yield content


async def _blocks_in(path: str) -> AsyncIterator[bytes]:
    with await asyncio.to_thread(lambda: open(path, "rb")) as file:
        while block := await asyncio.to_thread(file.read, _BLOCK_SIZE):
            yield block


async def _deflated(blocks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    deflater = packets.new_deflater()
    async for block in blocks:
        for at in range(0, len(block), _BLOCK_SIZE):
            yield await asyncio.to_thread(deflater.compress, block[at : at + _BLOCK_SIZE])
    yield deflater.flush()
