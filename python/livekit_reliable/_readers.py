"""Turns the bytes of a stream into one of the SDK's readers, or into an RPC's payload."""

from __future__ import annotations

import asyncio
import codecs
import zlib
from collections import deque
from typing import TYPE_CHECKING, Any, Callable

from livekit import rtc

from ._link import MAX_MESSAGE, OVERHEAD
from ._packets import CHUNK_SIZE, Header
from ._sdk import StreamError, sdk_class

if TYPE_CHECKING:
    from livekit.rtc import ByteStreamReader, TextStreamReader
else:
    TextStreamReader, ByteStreamReader = map(sdk_class, ("TextStreamReader", "ByteStreamReader"))


class Sink:
    """Where the chunks of an open stream go. This one drops them."""

    # The number of bytes buffered in the sink.
    size = 0

    def write(self, content: bytes) -> None:
        pass

    def finish(self, attributes: dict[str, str]) -> None:
        pass

    def fail(self, reason: str) -> None:
        pass


class _Reader(Sink):
    """Reimplements the SDK's stream readers, which can only read from the FFI."""

    def __init__(self, header: Header, is_compressed: bool, max_size: int) -> None:
        """`is_compressed` says whether `write` gets deflated bytes."""
        self._attributes = dict(header.attributes)
        self._total_size = header.total_length if header.HasField("total_length") else None
        self._max_size = max_size
        self._size_read = 0
        self._chunks: deque[bytes] = deque()
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if is_compressed else None
        self._is_inflating = False
        self._end: Exception | None = None
        self._changed = asyncio.Event()

    def write(self, content: bytes) -> None:
        if content and not self._end:
            self._chunks.append(content)
            self.size += len(content) + OVERHEAD
            self._changed.set()

    def finish(self, attributes: dict[str, str]) -> None:
        self._attributes.update(attributes)
        self._stop(StopAsyncIteration())

    def fail(self, reason: str) -> None:
        self._stop(StreamError(f"stream closed abnormally: {reason}"))

    def close(self) -> None:
        self._chunks.clear()
        self.size, self._is_inflating, self._total_size = 0, False, None
        self._stop(StopAsyncIteration())

    async def aclose(self) -> None:
        self.close()

    def _stop(self, end: Exception) -> None:
        self._end = self._end or end
        self._changed.set()

    async def _read(self) -> bytes:
        """Makes the checks that the SDK makes of a stream's content, and raises its errors."""
        try:
            content = await self._read_unchecked()
        except StopAsyncIteration:
            if self._size_read < (self._total_size or 0):
                raise StreamError("stream data is incomplete") from None
            raise
        self._size_read += len(content)
        if max(self._size_read, self._total_size or 0) > self._max_size:
            raise StreamError("stream payload exceeds maximum size")
        if self._total_size is not None and self._size_read > self._total_size:
            raise StreamError("read length exceeded total length specified in stream header")
        return content

    async def _read_unchecked(self) -> bytes:
        """Returns the next bytes, possibly none. Decompresses lazily, as the app reads."""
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
            raise StreamError("decompression failed") from error
        self._is_inflating = len(content) == 4 * CHUNK_SIZE
        return content


def _describe(header: Header) -> tuple[str, str, str, int, int]:
    return header.stream_id, header.mime_type, header.topic, header.timestamp, header.total_length


class TextReader(_Reader, TextStreamReader):
    def __init__(self, header: Header, is_compressed: bool, max_size: int) -> None:
        super().__init__(header, is_compressed, max_size)
        attachments = list(header.text_header.attached_stream_ids)
        self._text_info = rtc.TextStreamInfo(*_describe(header), self._attributes, attachments)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def info(self) -> rtc.TextStreamInfo:
        return self._text_info

    async def __anext__(self) -> str:
        while not (text := self._decoder.decode(await self._read())):
            pass
        return text


class ByteReader(_Reader, ByteStreamReader):
    def __init__(self, header: Header, is_compressed: bool, max_size: int) -> None:
        super().__init__(header, is_compressed, max_size)
        name = header.byte_header.name
        self._byte_info = rtc.ByteStreamInfo(*_describe(header), self._attributes, name)

    @property
    def info(self) -> rtc.ByteStreamInfo:
        return self._byte_info

    async def __anext__(self) -> bytes:
        while not (content := await self._read()):
            pass
        return content


class Collector(Sink):
    """Collects an RPC payload, and delivers it synchronously so that nothing overtakes it."""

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
