"""src/test/agent/repair.test.ts has the same cases."""

from asyncio import sleep

import pytest
from livekit import rtc
from page import request, user

from livekit_reliable import _packets as packets
from livekit_reliable._frame import Flag, Form
from livekit_reliable._sdk import now


def begin(call, has_copy=True):
    call.read("t")
    feed = has_copy and call.room.stream("alice", "t", "s")
    call.alice.text("t", "s", form=Form.HEADER, stream=1)
    return feed


def end(call, size):
    call.alice.send(packets.trailer("s"), "end", Form.TRAILER, 1, size)


def asks(call):
    return [ask.size for ask in call.alice.of(Form.ASK)]


async def rest(call, text):
    call.alice.send(text.encode(), form=Form.REST, stream=1)
    await sleep(0.1)


async def test_is_read_from_its_plain_copy_and_confirmed_only_as_far_as_that_has_come(call):
    feed = begin(call)
    feed.write("one ")
    call.alice.send(b"", "progress", Form.PROGRESS, 1, 4)
    end(call, 7)
    await sleep(0.3)
    assert (call.got, call.alice.outcomes) == ([], {"s": True, "progress": True})
    feed.write("two")
    await sleep(5)
    assert (call.got, call.alice.outcomes["end"], asks(call)) == (["one two"], True, [])


async def test_is_read_from_a_plain_copy_that_comes_after_its_name(call):
    begin(call, has_copy=False)
    end(call, 4)
    await sleep(0.3)
    call.room.stream("alice", "t", "s").write("late")
    await sleep(5)
    assert (call.got, asks(call)) == (["late"], [])


@pytest.mark.parametrize("fault", ["error", "stall", "lost tail", "gap", "reconnect"])
async def test_goes_on_over_the_link_from_the_byte_of_a_fault(call, fault):
    feed = begin(call)
    feed.write("€1")
    await sleep(0.1)
    if fault == "error":
        feed.fail()
    elif fault == "lost tail":
        feed.end()
    elif fault == "gap":
        call.alice.is_online = False
        call.alice.send(b"", form=Form.PROGRESS, stream=1, size=4)
        call.alice.is_online = True
    elif fault == "reconnect":
        call.room.emit("reconnecting")
    end(call, 8)
    await sleep(1.6 if fault == "stall" else 0.1)
    assert (asks(call), call.alice.outcomes.get("end")) == ([4], None)
    await rest(call, "€2")
    assert (call.got, call.alice.outcomes["end"]) == (["€1€2"], True)


async def test_is_not_trusted_after_the_page_has_rejoined(call):
    feed = begin(call)
    feed.write("one ")
    await sleep(0.1)
    call.alice.link.flags = Flag.REJOINED
    call.alice.link.resync(now())
    await sleep(0.1)
    feed.write("three")
    end(call, 13)
    await rest(call, "two three")
    assert (call.got, asks(call), feed.is_discarded) == (["one two three"], [4], True)


async def test_is_asked_for_whole_if_no_plain_copy_comes_and_a_later_one_is_dropped(call):
    begin(call, has_copy=False)
    end(call, 3)
    await sleep(1.2)
    await rest(call, "all")
    feed = call.room.stream("alice", "t", "s")
    await sleep(5)
    assert (call.got, asks(call), feed.is_discarded) == (["all"], [0], True)


async def test_is_not_asked_for_while_it_is_slow_or_while_its_writer_pauses(call):
    feed = begin(call)
    await sleep(10)
    end(call, 10)
    for digit in "0123456789":
        await sleep(0.7)
        feed.write(digit)
    await sleep(0.1)
    assert (call.got, asks(call)) == (["0123456789"], [])


async def test_fails_at_both_ends_if_an_older_sdk_has_read_past_a_hole(call, monkeypatch):
    monkeypatch.setattr("livekit_reliable._incoming_stream.HAS_NATIVE_STREAMS", False)
    feed = begin(call)
    feed.write("one three")
    feed.end()
    end(call, 13)
    await sleep(0.1)
    assert call.got == ["one three, then stream closed abnormally: a part of it was lost"]
    assert call.alice.outcomes["end"] is False


async def test_fails_if_the_page_no_longer_has_what_is_asked_for(call):
    begin(call).fail()
    await sleep(0.1)
    call.alice.send(packets.trailer("", "gone"), form=Form.TRAILER, stream=1)
    await sleep(0.1)
    assert call.got == [", then stream closed abnormally: gone"]


async def test_is_read_to_its_end_if_the_page_hangs_up_while_the_sdk_still_has_chunks(call):
    feed = begin(call)
    end(call, 10)
    call.alice.link.flags = Flag.LEAVING
    call.alice.link.resync(now())
    await sleep(0.1)
    feed.write("last words")
    feed.end()
    await sleep(0.1)
    assert call.got == ["last words"]


async def test_is_whole_if_its_plain_copy_was_though_the_page_leaves_before_the_trailer(call):
    feed = begin(call)
    feed.write("last words")
    feed.end()
    await sleep(0.1)
    call.alice.is_online = False
    call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    await sleep(6)
    assert call.got == ["last words"]


async def test_is_not_trusted_once_the_agent_reconnects(call):
    feed = begin(call)
    feed.write("one ")
    await sleep(0.1)
    call.room.emit("reconnecting")
    await sleep(0.1)
    feed.write("three")
    end(call, 13)
    await rest(call, "two three")
    assert (call.got, asks(call), feed.is_discarded) == (["one two three"], [4], True)


async def test_keeps_its_place_behind_what_waits_for_a_handler_to_start(call):
    """Only in Python, where a handler starts in the loop's next turn."""
    call.me.register_rpc_method("tool", lambda _: call.got.append("call"))
    call.room.register_text_stream_handler("t", lambda *_: call.got.append("stream"))
    call.alice.send(request("1", "tool"))
    call.alice.send(user(b"data"))
    call.room.stream("alice", "t", "s")
    call.alice.text("t", "s", "text", form=Form.COPY)
    await sleep(0.1)
    assert call.got == ["call", "data", "stream"]
