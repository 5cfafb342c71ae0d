"""The `DataPacket`s that the companion puts on a link."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from livekit import rtc
from livekit.protocol.models import DataPacket, DataStream

Header = DataStream.Header

# The same value as the SDK's default.
CHUNK_SIZE = 15_000
# Shorter content is not worth compressing.
_MIN_COMPRESSED = 200


def encode(**fields: Any) -> bytes:
    return bytes(DataPacket(**fields).SerializeToString())


def to_header(
    info: rtc.TextStreamInfo | rtc.ByteStreamInfo, size: int | None, reply_to: str | None = None
) -> Header:
    header = Header(
        stream_id=info.stream_id,
        timestamp=info.timestamp,
        topic=info.topic,
        mime_type=info.mime_type,
        total_length=size,
        attributes=info.attributes,
    )
    if isinstance(info, rtc.ByteStreamInfo):
        header.byte_header.name = info.name
    else:
        header.text_header.reply_to_stream_id = reply_to or ""
    return header


def is_text(header: Header) -> bool:
    return header.HasField("text_header")


def new_deflater() -> zlib._Compress:
    return zlib.compressobj(wbits=-zlib.MAX_WBITS)


def inline(header: Header, content: bytes, may_compress: bool) -> bytes:
    """A whole stream in one packet."""
    packet = DataPacket(stream_header=header)
    packet.stream_header.inline_content = content
    if may_compress and len(content) >= _MIN_COMPRESSED:
        deflater = new_deflater()
        if len(packed := deflater.compress(content) + deflater.flush()) < len(content):
            packet.stream_header.inline_content = packed
            packet.stream_header.compression = DataStream.DEFLATE_RAW
    return bytes(packet.SerializeToString())


def chunk(stream_id: str, index: int, content: bytes) -> bytes:
    fields = DataStream.Chunk(stream_id=stream_id, chunk_index=index, content=content)
    return encode(stream_chunk=fields)


def trailer(stream_id: str, reason: str = "", attributes: Mapping[str, str] | None = None) -> bytes:
    fields = DataStream.Trailer(stream_id=stream_id, reason=reason, attributes=attributes)
    return encode(stream_trailer=fields)


def split(data: bytes, is_text: bool) -> Iterator[bytes]:
    """The SDKs decode each chunk of a text by itself, so a text is cut between characters."""
    start = 0
    while start < len(data):
        end = start + CHUNK_SIZE
        while is_text and end < len(data) and data[end] & 0xC0 == 0x80:
            end -= 1
        yield data[start:end]
        start = end
