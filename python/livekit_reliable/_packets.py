"""The `DataPacket`s that a link carries. The field numbers are those of livekit_models.proto."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from livekit import rtc

from ._protobuf import Fields, entries, write

USER, DTMF, RPC_REQUEST, RPC_ACK, RPC_RESPONSE, HEADER, CHUNK, TRAILER = 2, 6, *range(10, 16)

# The SDK's own, so that a link can go on with a stream that the SDK began.
CHUNK_SIZE = 15_000


@dataclass
class Header:
    is_text: bool
    topic: str
    attributes: dict[str, str]
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    timestamp: int = field(default_factory=lambda: int(time.time() * 1000))
    mime_type: str = "text/plain"
    size: int | None = None
    name: str = ""
    reply_to: str | None = None
    attachments: list[str] = field(default_factory=list)
    inline: bytes | None = None
    compression: int = 0

    def text_info(self) -> rtc.TextStreamInfo:
        common = (self.id, self.mime_type, self.topic, self.timestamp, self.size or 0)
        return rtc.TextStreamInfo(*common, self.attributes, self.attachments)

    def byte_info(self) -> rtc.ByteStreamInfo:
        common = (self.id, self.mime_type, self.topic, self.timestamp, self.size or 0)
        return rtc.ByteStreamInfo(*common, self.attributes, self.name)


def read_header(fields: Fields) -> Header:
    if not fields.blobs.keys() & {9, 10} or fields.number(12) > 1 or len(fields.blob(1)) > 1024:
        raise ValueError("a stream header that cannot be read")
    return Header(
        is_text=9 in fields.blobs,
        topic=fields.text(3),
        attributes=fields.table(8),
        id=fields.text(1),
        timestamp=fields.number(2),
        mime_type=fields.text(4),
        size=fields.number(5),
        name=fields.message(10).text(1),
        attachments=[name.decode() for name in fields.message(9).blobs.get(4, ())],
        inline=fields.blob(11) if 11 in fields.blobs else None,
        compression=fields.number(12),
    )


def header(stream: Header, on_behalf_of: str | None = None) -> bytes:
    fields = write(
        (1, stream.id),
        (2, stream.timestamp),
        (3, stream.topic or None),
        (4, stream.mime_type),
        (5, stream.size),
        *entries(8, stream.attributes),
        (9, write((3, stream.reply_to))) if stream.is_text else (10, write((1, stream.name))),
        (11, stream.inline),
    )
    return write((4, on_behalf_of), (HEADER, fields))


def split(data: bytes, is_text: bool) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = start + CHUNK_SIZE
        while is_text and end < len(data) and data[end] & 0xC0 == 0x80:
            end -= 1
        yield data[start:end]
        start = end


def chunk(stream_id: str, index: int, content: bytes) -> bytes:
    return write((CHUNK, write((1, stream_id), (2, index or None), (3, content))))


def trailer(stream_id: str, reason: str = "", attributes: dict[str, str] | None = None) -> bytes:
    return write((TRAILER, write((1, stream_id), (2, reason or None), *entries(3, attributes))))


def user(payload: bytes, topic: str) -> bytes:
    return write((USER, write((2, payload), (4, topic))))


def rpc_request(request_id: str, method: str, payload: str, timeout: int) -> bytes:
    fields = write((1, request_id), (2, method), (3, payload), (4, timeout), (5, 1))
    return write((RPC_REQUEST, fields))


def rpc_ack(request_id: str) -> bytes:
    return write((RPC_ACK, write((1, request_id))))


def rpc_response(request_id: str, outcome: str | rtc.RpcError) -> bytes:
    if isinstance(outcome, str):
        return write((RPC_RESPONSE, write((1, request_id), (2, outcome))))
    error = write((1, int(outcome.code)), (2, outcome.message), (3, outcome.data))
    return write((RPC_RESPONSE, write((1, request_id), (3, error))))


def read_outcome(response: Fields) -> str | rtc.RpcError:
    if 3 not in response.blobs:
        return response.text(2)
    error = response.message(3)
    return rtc.RpcError(error.number(1), error.text(2), error.text(3))
