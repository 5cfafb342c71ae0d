"""As much protobuf as a link needs. `livekit` does not ship the server's message types."""

from __future__ import annotations

from collections.abc import Mapping

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def _put_varint(out: bytearray, value: int) -> None:
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)


def write(*fields: tuple[int, int | str | bytes | None]) -> bytes:
    """Encodes pairs of a field number and a value. `None` is left out."""
    out = bytearray()
    for number, value in fields:
        if isinstance(value, int):
            _put_varint(out, number * 8 + _VARINT)
            _put_varint(out, value)
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            _put_varint(out, number * 8 + _DELIMITED)
            _put_varint(out, len(data))
            out += data
    return bytes(out)


def entries(number: int, table: Mapping[str, str] | None) -> list[tuple[int, bytes]]:
    return [(number, write((1, key), (2, value))) for key, value in (table or {}).items()]


class Fields:
    """A message from untrusted bytes. Raises `ValueError` if it is malformed."""

    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, list[int]] = {}
        self.blobs: dict[int, list[bytes]] = {}
        self._data = data
        self._at = 0
        while self._at < len(data):
            number, wire_type = divmod(self._varint(), 8)
            if wire_type == _VARINT:
                self.numbers.setdefault(number, []).append(self._varint())
            elif wire_type == _DELIMITED:
                self.blobs.setdefault(number, []).append(self._take(self._varint()))
            elif wire_type in (_FIXED32, _FIXED64):
                self._take(4 if wire_type == _FIXED32 else 8)
            else:
                raise ValueError("unknown wire type")

    def number(self, number: int) -> int:
        return self.numbers.get(number, (0,))[-1]

    def blob(self, number: int) -> bytes:
        return self.blobs.get(number, (b"",))[-1]

    def text(self, number: int) -> str:
        return self.blob(number).decode(errors="replace")

    def message(self, number: int) -> Fields:
        return Fields(self.blob(number))

    def table(self, number: int) -> dict[str, str]:
        return {pair.text(1): pair.text(2) for pair in map(Fields, self.blobs.get(number, ()))}

    def _take(self, size: int) -> bytes:
        if size > len(self._data) - self._at:
            raise ValueError("truncated message")
        self._at += size
        return self._data[self._at - size : self._at]

    def _varint(self) -> int:
        value = 0
        for shift, byte in enumerate(self._data[self._at : self._at + 10]):
            value |= (byte & 127) << 7 * shift
            if byte < 128:
                self._at += shift + 1
                return value
        raise ValueError("truncated or overlong varint")
