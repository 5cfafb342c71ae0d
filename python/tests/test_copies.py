"""src/test/agent/copies.test.ts has the same cases."""

from asyncio import sleep

import pytest
from livekit import rtc
from page import Page, user

from livekit_reliable._frame import Form

# With another agent in the room, what comes in a page's name need not be the page's.
AGENT = 4


async def test_takes_one_copy_and_what_a_reloaded_page_sends_before_its_link(call):
    room = call.room
    call.read("t")
    room.data("alice", b"both")
    call.alice.send(user(b"both"), form=Form.COPY)
    call.alice.text("t", "twin", "link", form=Form.COPY)
    room.stream("alice", "t", "twin")
    await sleep(0.1)
    room.data("alice", b"new page")
    room.unlist("alice")
    Page(room, "alice")
    await sleep(0.1)
    room.stream("alice", "t", "overtaken")
    await sleep(0.15)
    assert call.got == ["both", "link", "new page", "plain overtaken"]


async def test_waits_for_its_name_which_gives_it_its_place_in_the_order(call):
    call.room.data("alice", b"second")
    await sleep(0.05)
    assert call.got == []
    call.alice.link.is_expecting = True
    call.alice.send(user(b"first"))
    call.alice.link.is_expecting = False
    call.alice.name("second")
    await sleep(5)
    assert (call.got, call.alice.outcomes) == (["first", "second"], {"second": True})


async def test_is_delivered_soon_if_never_named_and_ahead_of_what_the_link_brings_next(call):
    call.room.data("alice", b"alone")
    await sleep(0.15)
    assert call.got == ["alone"]
    call.room.data("alice", b"older")
    call.alice.send(user(b"newer"))
    assert call.got == ["alone", "older", "newer"]


async def test_comes_once_if_it_is_named_after_its_wait_has_run_out(call):
    call.room.list("scribe", AGENT)
    call.alice.is_online = False
    call.room.data("alice", b"slow")
    call.alice.name("slow")
    await sleep(2.1)
    assert call.got == ["slow"]
    call.alice.is_online = True
    await sleep(2)
    assert (call.got, call.alice.outcomes) == (["slow"], {"slow": True})


async def test_is_not_confirmed_by_a_late_name_if_nobody_listened(call):
    call.room.list("scribe", AGENT)
    call.room._events["data_received"].clear()
    call.alice.is_online = False
    call.room.data("alice", b"slow")
    call.alice.name("slow")
    await sleep(2.1)
    call.alice.is_online = True
    await sleep(2)
    assert call.alice.outcomes == {"slow": False}


async def test_is_held_for_as_long_as_the_link_owes_something_earlier(call):
    call.alice.link.is_expecting = True
    call.alice.send(user(b"first"))
    call.alice.is_online = False
    call.room.data("alice", b"second")
    await sleep(30)
    assert call.got == ["first"]
    call.alice.is_online, call.alice.link.is_expecting = True, False
    await sleep(1.1)
    assert call.got == ["first", "second"]


async def test_comes_once_with_its_sender_if_it_came_while_that_was_not_listed(call):
    senders = []
    call.room.on("data_received", lambda packet: senders.append(packet.participant.identity))
    call.room.unlist("alice")
    call.room.data("alice", b"rejoining")
    call.alice.name("rejoining")
    await sleep(3)
    call.room.list("alice")
    await sleep(3)
    assert (call.got, senders) == (["rejoining"], ["alice"])


async def test_holds_a_backends_packet_only_while_a_page_is_not_listed_and_briefly(call):
    call.room.data("", b"at once")
    assert call.got == ["at once"]
    call.alice.is_online = False
    call.room.unlist("alice")
    call.room.data("", b"soon")
    await sleep(0.51)
    assert call.got == ["at once", "soon"]


async def test_is_not_held_if_it_is_lossy_or_from_a_peer_with_no_link(call):
    call.room.list("stock")
    call.room.data("stock", b"stock")
    alice, lossy = call.room.remote_participants["alice"], rtc.DataPacketKind.KIND_LOSSY
    call.room.emit("data_received", rtc.DataPacket(b"lossy", lossy, alice, ""))
    assert call.got == ["stock", "lossy"]


@pytest.mark.parametrize("steps", ["pnpn", "ppnn", "nnpp", "npn", "p.pn", "p.n", "pn.p", "pppn"])
async def test_comes_once_for_each_send_of_the_same_bytes(call, steps):
    """`p` is a plain copy, `n` a name, and `.` a pause."""
    for at, step in enumerate(steps):
        call.alice.link.is_expecting = steps[at : at + 2] == "nn"
        if step == "p":
            call.room.data("alice", b"same")
        elif step == "n":
            call.alice.name("same")
        else:
            await sleep(0.5)
    await sleep(5)
    assert len(call.got) == (3 if steps == "pppn" else 2)


async def test_is_delivered_if_its_link_ends_before_it_is_named(call):
    call.alice.is_online = False
    call.room.data("alice", b"last words")
    call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    await call.room.disconnect()
    assert call.got == ["last words"]


async def test_delivers_a_stream_that_another_sent_in_the_pages_name(call):
    call.read("t")
    call.room.stream("alice", "t", "transcript")
    await sleep(0.15)
    assert call.got == ["plain transcript"]


async def test_a_stream_comes_once_if_it_is_named_after_its_wait_has_run_out(call):
    call.room.list("scribe", AGENT)
    call.read("t")
    call.alice.is_online = False
    for name in ("whole", "open"):
        call.room.stream("alice", "t", name)
    call.alice.text("t", "whole", "x", form=Form.COPY)
    call.alice.text("t", "open", form=Form.HEADER, stream=1)
    await sleep(2.1)
    call.alice.is_online = True
    await sleep(2)
    assert call.got == ["plain whole", "plain open"]
    assert call.alice.outcomes == {"whole": True, "open": False}


@pytest.mark.parametrize("has_handler", [True, False])
async def test_chat_that_was_named_late_is_confirmed_only_at_its_handler(call, has_handler):
    call.room.list("scribe", AGENT)
    call.alice.is_online = False
    call.room.stream("alice", "lk.chat", "line")
    call.alice.text("lk.chat", "line", "x", form=Form.COPY)
    await sleep(2.1)
    call.alice.is_online = True
    await sleep(2)
    assert call.alice.outcomes == {}
    if has_handler:
        call.read("lk.chat")
    await sleep(30)
    assert call.got == (["plain line"] if has_handler else [])
    assert call.alice.outcomes == {"line": has_handler}


async def test_is_not_taken_for_the_lost_copy_of_a_name_that_came_half_a_minute_before(call):
    call.alice.name("same")
    await sleep(30.1)
    call.room.data("alice", b"same")
    await sleep(0.15)
    assert call.got == ["same", "same"]
