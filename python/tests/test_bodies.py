"""src/test/agent/bodies.test.ts has the same cases."""

from math import inf

import pytest
from livekit.protocol.models import DataPacket

from livekit_reliable._bodies import Bodies
from livekit_reliable._frame import Form
from livekit_reliable._link import Message, MiB


class Writer:
    """One open body, and the link that it is given."""

    def __init__(self):
        self.has_room, self.sent = True, []
        self.bodies = Bodies(self)
        self.body = self.bodies.open(False, 0)

    def send(self, message, now):
        self.sent.append(message)

    def write(self, *chunks, at=0):
        for chunk in chunks:
            self.bodies.write(self.body, chunk, at)

    def ask(self, size):
        self.bodies.asked(Message(b"", Form.ASK, self.body.stream, size))
        self.bodies.tick(0)

    @property
    def rest(self):
        return [message.packet for message in self.sent if message.form == Form.REST]

    @property
    def reason(self):
        return DataPacket.FromString(self.sent[-1].packet).stream_trailer.reason


@pytest.fixture
def writer():
    return Writer()


def test_progress_is_told_after_a_pause_after_five_seconds_and_after_256_kib(writer):
    writer.write(b"a")
    assert writer.bodies.wake_at == 1000
    for at in range(500, 5001, 500):
        assert writer.sent == []
        writer.write(b"a", at=at)
        writer.bodies.tick(at)
    assert writer.bodies.wake_at == inf
    writer.write(bytes(256 * 1024), at=5001)
    writer.bodies.tick(5001)
    told = [(message.form, message.size) for message in writer.sent]
    assert told == [(Form.PROGRESS, 11), (Form.PROGRESS, 11 + 256 * 1024)]


def test_is_kept_until_the_app_at_the_other_end_has_it(writer):
    bodies, body = writer.bodies, writer.body
    writer.write(b"abc")
    bodies.tick(0, is_urgent=True)
    bodies.acked(writer.sent[0], "waiting")
    assert bodies.unconfirmed() == [body]
    bodies.acked(writer.sent[0], "taken")
    assert bodies.unconfirmed() == []
    bodies.close(body, b"", 0)
    assert bodies.unconfirmed() == [body]
    bodies.acked(writer.sent[1], "taken")
    assert bodies.unconfirmed() == []


def test_is_let_go_as_refused_but_not_for_an_ask_of_ours_with_its_number(writer):
    bodies, body = writer.bodies, writer.body
    writer.write(b"abc")
    bodies.acked(Message(b"", Form.ASK, body.stream, 3), "refused")
    assert bodies.unconfirmed() == [body]
    bodies.acked(Message(b"", Form.PROGRESS, body.stream, 3), "refused")
    assert bodies.unconfirmed() == []


def test_goes_over_the_link_from_the_byte_asked_for_once_and_as_the_window_allows(writer):
    writer.write(b"abc", b"def", b"ghi")
    writer.has_room = False
    writer.ask(4)
    assert writer.rest == []
    writer.has_room = True
    writer.ask(0)
    writer.write(b"jkl")
    writer.bodies.tick(0)
    assert writer.rest == [b"ef", b"ghi", b"jkl"]


def test_skips_what_the_reader_has_if_that_is_ahead_of_the_writes(writer):
    writer.ask(4)
    writer.write(b"abc", b"def")
    writer.bodies.tick(0)
    assert writer.rest == [b"ef"]


def test_ends_in_an_error_if_less_is_asked_for_than_was_confirmed(writer):
    writer.write(b"abc")
    writer.bodies.tick(0, is_urgent=True)
    writer.write(b"def")
    writer.bodies.acked(writer.sent[0], "taken")
    writer.ask(2)
    assert (writer.rest, writer.reason) == ([], "the lost part is no longer kept")


def test_loses_its_oldest_bytes_past_the_bound(writer):
    writer.write(*[bytes(MiB)] * 70)
    assert writer.body.start == 7 * MiB
    writer.ask(6 * MiB)
    assert (writer.rest, writer.reason) == ([], "the lost part is no longer kept")
