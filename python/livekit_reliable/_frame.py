"""What a page and the companion say to each other: see "The agent link" in docs/wire-format.md."""

from __future__ import annotations

from typing import NamedTuple

from ._protobuf import Fields, write

LINK_TOPIC = "lk.reliable"
LINK_CALL_PREFIX = "lkr-call-"
MAX_RANGES = 32

DATA, ACK, PROBE, CLOSE = range(4)

_WAITING, _HOLES, _PIECE = 12, 13, 14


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
    waiting: tuple[int, ...] = ()
    holes: tuple[int, ...] = ()
    piece: bytes = b""


def write_frame(frame: Frame) -> bytes:
    return write(
        *[(number, value) for number, value in enumerate(frame[:11], 1) if value],
        *[(_WAITING, n) for n in frame.waiting],
        *[(_HOLES, n) for n in frame.holes],
        (_PIECE, frame.piece or None),
    )


def read_frame(data: bytes) -> Frame:
    """Raises `ValueError` if it is malformed."""
    fields = Fields(data)
    numbers = [fields.number(number) for number in range(1, _WAITING)]
    waiting, holes = (tuple(fields.numbers.get(number, ())) for number in (_WAITING, _HOLES))
    frame = Frame._make([*numbers, waiting, holes, fields.blob(_PIECE)])
    if max(*numbers, *waiting, *holes) >= 2**53:
        raise ValueError("number too large")
    if not frame.link:
        raise ValueError("no link id")
    if frame.kind > CLOSE:
        raise ValueError("unknown kind")
    if any(len(ranges) % 2 or len(ranges) > 2 * MAX_RANGES for ranges in (waiting, holes)):
        raise ValueError("bad list of ranges")
    return frame


def write_greeting(offer: int, current: int) -> str:
    return f"lk.reliable.link/1/{offer}/{current}"
