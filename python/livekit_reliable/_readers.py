"""Turns the packets of a stream into one of the SDK's readers, or into an RPC's payload."""

from __future__ import annotations

import asyncio
import codecs
import zlib
from collections import deque
from typing import TYPE_CHECKING, Any, Callable

from livekit import rtc

from ._link import MAX_MESSAGE, OVERHEAD
from ._packets import CHUNK_SIZE, Header
from ._sdk import sdk_class

if TYPE_CHECKING:
    from livekit.rtc import ByteStreamReader, TextStreamReader
else:
    TextStreamReader, ByteStreamReader = map(sdk_class, ("TextStreamReader", "ByteStreamReader"))


class Sink:
    """Where the chunks of an open stream go. This one drops them."""

    # The bytes that it holds.
    size = 0

    def write(self, content: bytes) -> None:
        pass

    def finish(self, attributes: dict[str, str]) -> None:
        pass

    def fail(self, reason: str) -> None:
        pass


class _Reader(Sink):
    """Takes the place of all that the SDK's readers do, since those read from the FFI."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._chunks: deque[bytes] = deque()
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if header.compression else None
        self._is_inflating = False
        self._end: Exception | None = None
        self._changed = asyncio.Event()

    def write(self, content: bytes) -> None:
        if content and not self._end:
            self._chunks.append(content)
            self.size += len(content) + OVERHEAD
            self._changed.set()

    def finish(self, attributes: dict[str, str]) -> None:
        self._header.attributes.update(attributes)
        self._stop(StopAsyncIteration())

    def fail(self, reason: str) -> None:
        self._stop(rtc.StreamError(reason))

    def close(self) -> None:
        self._chunks.clear()
        self.size, self._is_inflating = 0, False
        self._stop(StopAsyncIteration())

    async def aclose(self) -> None:
        self.close()

    def _stop(self, end: Exception) -> None:
        self._end = self._end or end
        self._changed.set()

    async def _read(self) -> bytes:
        """May give nothing. It inflates only as fast as the app reads."""
        if self._inflater and self._is_inflating:
            content = self._inflater.unconsumed_tail
        else:
            while not self._chunks:
                if self._end:
                    raise self._end
                self._changed.clear()
                await self._changed.wait()
            content = self._chunks.popleft()
            self.size -= len(content) + OVERHEAD
        if not self._inflater:
            return content
        try:
            content = self._inflater.decompress(content, 4 * CHUNK_SIZE)
        except zlib.error as error:
            raise rtc.StreamError(f"cannot decompress the stream: {error}") from error
        self._is_inflating = len(content) == 4 * CHUNK_SIZE
        return content


class TextReader(_Reader, TextStreamReader):
    def __init__(self, header: Header) -> None:
        super().__init__(header)
        self._text_info = header.text_info()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def info(self) -> rtc.TextStreamInfo:
        return self._text_info

    async def __anext__(self) -> str:
        while not (text := self._decoder.decode(await self._read())):
            pass
        return text


class ByteReader(_Reader, ByteStreamReader):
    def __init__(self, header: Header) -> None:
        super().__init__(header)
        self._byte_info = header.byte_info()

    @property
    def info(self) -> rtc.ByteStreamInfo:
        return self._byte_info

    async def __anext__(self) -> bytes:
        while not (content := await self._read()):
            pass
        return content


class Collector(Sink):
    """Hands over the text in the turn in which it is complete, so that an RPC keeps its place."""

    def __init__(self, header: Header, done: Callable[[str], Any]) -> None:
        self._is_compressed = bool(header.compression)
        self._done = done
        self._chunks: list[bytes] = []

    def write(self, content: bytes) -> None:
        self._chunks.append(content)
        self.size += len(content) + OVERHEAD

    def finish(self, attributes: dict[str, str]) -> None:
        data = b"".join(self._chunks)
        if self._is_compressed:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            data = inflater.decompress(data, 8 * MAX_MESSAGE)
            if not inflater.eof:
                raise ValueError("an RPC payload that is cut short or too large")
        self._done(data.decode(errors="replace"))
