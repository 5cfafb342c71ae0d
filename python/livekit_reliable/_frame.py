"""What a page and the companion say to each other: see "The agent link" in docs/wire-format.md."""

from __future__ import annotations

from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

LINK_TOPIC = "lk.reliable"
LINK_CALL_PREFIX = "lkr-call-"
MAX_RANGES = 32

DATA, ACK, PROBE, CLOSE = range(4)


class Form(IntEnum):
    """What a message is. A plain packet is one that the SDK sends outside the link."""

    # A `DataPacket` that only the link brings, and one that was also sent plainly, just before.
    PACKET = 0
    COPY = 1
    # Keeps the place in the order for a plain stream of `size` bytes, whose header comes later.
    PLACE = 2
    # The header of a stream whose body is sent plainly, and of one that is older than the link.
    HEADER = 3
    EARLIER_HEADER = 4
    # `size` bytes of that body have been sent, and the same with its trailer.
    PROGRESS = 5
    TRAILER = 6
    # From the stream's reader: the plain copy broke after `size` bytes. Then the bytes that follow.
    ASK = 7
    REST = 8


class Flag(IntFlag):
    # The writer has more to write, which may name plain packets that it has sent already.
    BUSY = 1
    # The page has rejoined, so its open plain streams may have lost chunks.
    REJOINED = 2
    # The writer is hanging up.
    LEAVING = 4
    # The page can read compressed streams.
    INFLATES = 8
    # The agent wants beats.
    WATCHES = 16


class Frame(NamedTuple):
    """In the order of the field numbers, from 1."""

    link: int
    kind: int = DATA
    n: int = 0
    round: int = 0
    more: int = 0
    id: int = 0
    part: int = 0
    expires: int = 0
    have: int = 0
    lost: int = 0
    clock: int = 0
    flags: int = 0
    form: int = Form.PACKET
    stream: int = 0
    size: int = 0
    until: int = 0
    waiting: tuple[int, ...] = ()
    holes: tuple[int, ...] = ()
    piece: bytes = b""


def _define_message() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="link.proto")
    message = file.message_type.add(name="LinkFrame")
    for number, name in enumerate(Frame._fields, 1):
        message.field.add(
            name=name,
            number=number,
            type=field.TYPE_BYTES if name == "piece" else field.TYPE_UINT64,
            label=field.LABEL_REPEATED if name in ("waiting", "holes") else field.LABEL_OPTIONAL,
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LinkFrame"))


_LinkFrame = _define_message()


def write_frame(frame: Frame) -> bytes:
    fields = {name: value for name, value in zip(Frame._fields, frame) if value}
    return bytes(_LinkFrame(**fields).SerializeToString())


def read_frame(data: bytes) -> Frame:
    """Raises `ValueError` if it is malformed."""
    try:
        message = _LinkFrame.FromString(data)
    except DecodeError as error:
        raise ValueError(error) from error
    *numbers, waiting, holes, piece = (getattr(message, name) for name in Frame._fields)
    frame = Frame._make([*numbers, tuple(waiting), tuple(holes), piece])
    if max(*numbers, *waiting, *holes) >= 2**53:
        raise ValueError("number too large")
    if not frame.link:
        raise ValueError("no link id")
    if frame.kind > CLOSE:
        raise ValueError("unknown kind")
    if frame.form > Form.REST:
        raise ValueError("unknown form")
    if any(len(ranges) % 2 or len(ranges) > 2 * MAX_RANGES for ranges in (waiting, holes)):
        raise ValueError("bad list of ranges")
    return frame


def write_greeting(offer: int, current: int) -> str:
    return f"lk.reliable.link/2/{offer}/{current}"
