"""The local participant's methods for data and streams, over links and through the SDK."""

from __future__ import annotations

import asyncio
import mimetypes
import os
from collections.abc import AsyncIterator, Awaitable
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from livekit import rtc

from . import _packets as packets
from ._outbox import Outbox, Route
from ._packets import CHUNK_SIZE, Header
from ._sdk import sdk_class, spawn

if TYPE_CHECKING:
    from livekit.rtc import ByteStreamWriter, TextStreamWriter
else:
    TextStreamWriter, ByteStreamWriter = map(sdk_class, ("TextStreamWriter", "ByteStreamWriter"))

T = TypeVar("T")

# No server forwards more.
_MAX_DATA = 65_535
_OCTETS = "application/octet-stream"


class Sending:
    """Each public method takes the place of the SDK's, and passes on the options as they came."""

    def __init__(self, local: rtc.LocalParticipant, outbox: Outbox) -> None:
        self._local = local
        self._outbox = outbox
        self._plain: dict[str, Callable[..., Awaitable[Any]]] = {}
        outbox.writers.clear()
        for name in vars(Sending):
            if not name.startswith("_") and hasattr(local, name):
                self._plain[name] = getattr(local, name)
                setattr(local, name, getattr(self, name))

    async def publish_data(self, payload: bytes | str, **options: Any) -> None:
        if not options.get("reliable", True):
            await self._plain["publish_data"](payload, **options)
            return
        data = payload.encode() if isinstance(payload, str) else bytes(payload)
        async with self._outbox.turn:
            route = self._route(options)
            if route.peers and len(data) > _MAX_DATA:
                raise ValueError(f"cannot publish {len(data)} bytes: the limit is {_MAX_DATA}")
            if route.peers:
                route.send(packets.user(data, options.get("topic", "")))
        await self._plainly(route, "publish_data", data, options)
        await route.pace()

    async def send_text(self, text: str, **options: Any) -> rtc.TextStreamInfo:
        data = text.encode()
        header = _describe(True, options, len(data))
        info: rtc.TextStreamInfo | None = None
        async with self._outbox.turn:
            route = self._route(options)
            if route.peers:
                # The SDK chooses this stream's id, and everyone should see the same.
                info = await self._plainly(route, "send_text", text, options)
                header.id = info.stream_id if info else header.id
                _begin(route, header, data)
        if route.peers:
            await _pour(route, header, _chunks_of(data, True))
        else:
            info = await self._plainly(route, "send_text", text, options)
        return info or header.text_info()

    async def send_bytes(self, data: bytes, **options: Any) -> rtc.ByteStreamInfo:
        header = _describe(False, options, len(data))
        content = bytes(data)
        return await self._send("send_bytes", data, options, header, content)

    async def send_file(self, file_path: str, **options: Any) -> rtc.ByteStreamInfo:
        header = _describe(False, options, None)
        header.name = os.path.basename(file_path)
        header.mime_type = mimetypes.guess_type(file_path)[0] or _OCTETS
        return await self._send("send_file", file_path, options, header, None)

    async def stream_text(self, **options: Any) -> rtc.TextStreamWriter:
        sender = options.get("sender_identity") or None
        # As in the SDK, a text stream's size stays with its writer.
        writer = _TextWriter(self._outbox, _describe(True, options, None), options)
        await writer.open(
            self._plain["stream_text"], None if sender == self._local.identity else sender
        )
        return writer

    async def stream_bytes(self, name: str, **options: Any) -> rtc.ByteStreamWriter:
        options["name"] = name
        header = _describe(False, options, options.get("total_size"))
        writer = _ByteWriter(self._outbox, header, options)
        await writer.open(self._plain["stream_bytes"], None)
        return writer

    def _route(self, options: dict[str, Any]) -> Route:
        return self._outbox.route(options.get("destination_identities"))

    def _plainly(self, route: Route, name: str, first: object, options: dict[str, Any]) -> Any:
        send = self._plain[name]
        return self._outbox.plainly(
            route, lambda to: send(first, **{**options, "destination_identities": to})
        )

    async def _send(
        self, name: str, first: Any, options: dict[str, Any], header: Header, data: bytes | None
    ) -> rtc.ByteStreamInfo:
        """Sends `data`, or the file named `first`."""
        async with self._outbox.turn:
            route = self._route(options)
            if route.peers and data is None:
                header.size = _size_of(first)
            _begin(route, header, data)
        chunks = _chunks_in(first) if data is None else _chunks_of(data, False)
        poured = spawn(_pour(route, header, chunks))
        try:
            info = await self._plainly(route, name, first, {**options, "stream_id": header.id})
            await poured
        finally:
            poured.cancel()
        return info or header.byte_info()


def _describe(is_text: bool, options: dict[str, Any], size: int | None) -> Header:
    header = Header(is_text, options.get("topic", ""), dict(options.get("attributes") or {}))
    header.id = options.get("stream_id") or header.id
    header.size, header.reply_to = size, options.get("reply_to_id") or None
    if not is_text:
        header.name = options.get("name") or ""
        header.mime_type = options.get("mime_type") or _OCTETS
    return header


def _begin(route: Route, header: Header, data: bytes | None) -> None:
    if data is not None and len(data) <= CHUNK_SIZE:
        header.inline = data
    if route.peers:
        route.send(packets.header(header))


async def _pour(route: Route, header: Header, chunks: AsyncIterator[bytes]) -> None:
    """The rest of a stream that is sent whole."""
    if route.peers and header.inline is None:
        index = 0
        try:
            async for content in chunks:
                route.send(packets.chunk(header.id, index, content))
                index += 1
                await route.pace()
        except BaseException as error:
            route.send(packets.trailer(header.id, repr(error)))
            raise
        route.send(packets.trailer(header.id))
    await route.pace()


async def _chunks_of(data: bytes, is_text: bool) -> AsyncIterator[bytes]:
    for content in packets.split(data, is_text):
        yield content


async def _chunks_in(path: str) -> AsyncIterator[bytes]:
    with await asyncio.to_thread(lambda: open(path, "rb")) as file:
        while block := await asyncio.to_thread(file.read, 16 * CHUNK_SIZE):
            for content in packets.split(block, False):
                yield content


def _size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError as error:
        raise rtc.StreamError(str(error)) from error


class _Writer:
    """Takes the place of all that the SDK's writers do. A write goes to the links there are."""

    def __init__(self, outbox: Outbox, header: Header, options: dict[str, Any]) -> None:
        self._outbox, self._header, self._given = outbox, header, options
        self._destinations = list(options.get("destination_identities") or ())
        self._plain_to: list[str] | None = None
        self._plain: Any = None
        self._index = 0
        self._is_open = True

    async def open(self, open_plainly: Callable[..., Awaitable[Any]], sender: str | None) -> None:
        outbox, header = self._outbox, self._header
        async with outbox.turn:
            route = outbox.route(self._destinations)
            outbox.writers[header.id] = self._destinations
            route.send(packets.header(header, sender))
        options = {**self._given, "stream_id": header.id}
        self._plain = await self._step(
            route, lambda to: open_plainly(**{**options, "destination_identities": to})
        )
        self._plain_to = route.plain if self._plain else None

    async def aclose(self, *, reason: str = "", attributes: dict[str, str] | None = None) -> None:
        async with self._outbox.turn:
            if not self._is_open:
                raise RuntimeError("Stream already closed")
            self._is_open = False
            route = self._route()
            self._end(route, reason, attributes)
        await self._step(route, lambda _: self._plain.aclose(reason=reason, attributes=attributes))

    async def _write(self, given: str | bytes, data: bytes) -> None:
        async with self._outbox.turn:
            if not self._is_open:
                raise RuntimeError("Cannot write after stream is closed")
            route = self._route()
            for content in packets.split(data, self._header.is_text):
                if route.peers:
                    route.send(packets.chunk(self._header.id, self._index, content))
                self._index += 1
        await self._step(route, lambda _: self._plain.write(given))

    def _route(self) -> Route:
        return self._outbox.route(self._destinations)._replace(plain=self._plain_to)

    def _end(self, route: Route, reason: str, attributes: dict[str, str] | None = None) -> None:
        if self._outbox.writers.pop(self._header.id, None) is not None:
            route.send(packets.trailer(self._header.id, reason, attributes))

    async def _step(self, route: Route, send: Callable[[list[str]], Awaitable[T]]) -> T | None:
        """A stream that fails for the app ends for the links too."""
        try:
            result = await self._outbox.plainly(route, send)
        except Exception as error:
            self._end(route, repr(error))
            raise
        await route.pace()
        return result


class _TextWriter(_Writer, TextStreamWriter):
    @property
    def info(self) -> rtc.TextStreamInfo:
        return self._plain.info if self._plain else self._header.text_info()

    async def write(self, text: str) -> None:
        await self._write(text, text.encode())


class _ByteWriter(_Writer, ByteStreamWriter):
    @property
    def info(self) -> rtc.ByteStreamInfo:
        return self._plain.info if self._plain else self._header.byte_info()

    async def write(self, data: bytes) -> None:
        await self._write(data, bytes(data))
