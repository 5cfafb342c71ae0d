"""src/test/agent/companion.test.ts has the same cases."""

from asyncio import all_tasks, sleep
from unittest.mock import create_autospec

import pytest
from call import Room
from livekit import rtc
from page import Page, request, user

from livekit_reliable import DeliveryFailure, reliable
from livekit_reliable._frame import LINK_TOPIC, PROBE, Flag, Form, Frame, write_frame
from livekit_reliable._sdk import now


async def test_names_the_versions_that_work(call):
    old = Room()
    old.register_text_stream_handler = None
    with pytest.raises(TypeError, match=r"livekit 1\.1.*register_text_stream_handler"):
        reliable(old)
    reliable(rtc.Room())


async def test_greets_a_stock_peer_once_and_a_sip_caller_never(call):
    reliable(call.room)
    call.room.list("stock")
    call.room.list("phone", rtc.ParticipantKind.PARTICIPANT_KIND_SIP)
    await call.publish("all")
    await sleep(120)
    assert call.room.greeted == ["alice", "stock"]
    assert (call.alice.texts, call.me.plain) == (["all"], [("all", [])])


async def test_serves_what_was_registered_before_it(call):
    def prepare():
        call.read("early")
        call.me.register_rpc_method("early", lambda _: call.got.append("called"))

    await call.begin(prepare)
    call.alice.send(request("1", "early", "", 1000))
    call.alice.text("early", "s", "read")
    await sleep(0.1)
    assert call.got == ["called", "read"]
    with pytest.raises(ValueError, match="already set"):
        call.read("early")


async def test_finds_out_by_itself_that_a_stock_page_has_taken_the_identity(call):
    del call.room.pages["alice"]
    call.room.data("alice", b"stock")
    await sleep(3)
    assert call.got == ["stock"]


async def test_gives_a_reloaded_page_its_welcome_and_reports_what_the_old_one_lacks(call):
    call.alice.is_online = False
    await call.publish("old")
    lost = call.perform(60)
    await sleep(0.1)
    call.room.unlist("alice")
    welcome, _ = call.perform(60), call.publish("welcome", "alice")
    reloaded = Page(call.room, "alice")
    await sleep(0.1)
    reloaded.answer()
    assert (await lost, await welcome) == (1503, "done")
    assert call.me.plain[-1] == ("welcome", ["alice"])
    assert call.failures == [DeliveryFailure("alice", "replaced", 2)]


@pytest.mark.parametrize(("departure_timeout", "wait"), [(20, 220), (300, 340)])
async def test_warns_once_of_a_page_that_stays_away(call, caplog, departure_timeout, wait):
    await call.begin(
        lambda: setattr(call.room, "departure_timeout", departure_timeout), is_listening=False
    )
    call.alice.is_online = False
    for _ in range(500):
        await call.publish("x")
        await sleep(1)
    assert len(caplog.messages) == 1
    assert f"'alice' ended (away) with {wait // 10}" in caplog.messages[0]


async def test_tells_of_a_hang_up_only_if_something_was_meant_for_that_page(call):
    bob = Page(call.room, "bob")
    await sleep(0.1)
    call.alice.is_online = bob.is_online = False
    await call.publish("all")
    await call.publish("you", "bob")
    for identity in ("alice", "bob"):
        call.room.unlist(identity, rtc.DisconnectReason.CLIENT_INITIATED)
    await sleep(6)
    assert call.failures == [DeliveryFailure("bob", "left", 2)]


async def test_takes_a_hang_up_for_one_also_if_the_agent_leaves_right_after_it(call):
    call.alice.is_online = False
    await call.publish("all")
    call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    await call.room.disconnect()
    assert call.failures == []


async def test_ends_a_link_whose_backlog_passes_its_bound(call):
    call.alice.is_online = False
    call.room.unlist("alice")
    for _ in range(1200):
        await call.publish("x" * 60_000, "alice")
    assert [failure.reason for failure in call.failures] == ["overflow"]
    call.alice.is_online = True
    call.room.list("alice")
    await sleep(0.1)
    await call.publish("again", "alice")
    assert call.alice.texts == ["again"]


async def test_drops_and_logs_malformed_frames_and_takes_none_for_anothers_link(call, caplog):
    forged = write_frame(Frame(call.alice.link.id, n=1, round=1, piece=user(b"x", "")))
    call.room.list("mallory")
    for sender in ("mallory", "hidden"):
        call.room.data(sender, forged, LINK_TOPIC)
    for i in range(100):
        call.room.data("alice", bytes([8, 255, 128 + i]), LINK_TOPIC)
    call.alice.send(b"\x12\x7f", "cut")
    call.alice.send(user(b"fine", ""))
    await sleep(0.1)
    assert (call.got, call.alice.outcomes) == (["fine"], {"cut": False})
    assert len(caplog.messages) == 1
    assert "malformed frame from 'alice'" in caplog.messages[0]


async def test_waits_for_its_last_words_before_it_disconnects(call):
    for word in ("good", "bye"):
        call.publish(word, "alice")
    await sleep(0)
    await call.room.disconnect()
    assert (call.alice.texts, call.failures) == (["good", "bye"], [])
    assert call.alice.link.end == "closed by the peer"


async def test_works_on_the_mock_room_of_console_mode(call):
    room = create_autospec(rtc.Room, instance=True)
    room.local_participant = create_autospec(rtc.LocalParticipant, instance=True)
    room.remote_participants = {}
    add, interceptor = room.local_participant.add_rpc_interceptor, rtc.RpcInterceptor()
    reliable(room)
    room.local_participant.add_rpc_interceptor(interceptor)
    room.local_participant.remove_rpc_interceptor(interceptor)
    add.assert_called_once_with(interceptor)


async def test_leaves_no_task_after_it_disconnects(call):
    calls, before = [], all_tasks()

    @call.me.register_rpc_method("tool")
    async def tool(invocation):
        calls.append(invocation)
        await sleep(60)

    bob = Page(call.room, "bob")
    await sleep(0.1)
    for page in (call.alice, bob):
        page.send(request("1", "tool", "", 60_000))
    await sleep(0.1)
    call.room.unlist("bob", rtc.DisconnectReason.PARTICIPANT_REMOVED)
    call.room.pages["mute"] = None
    call.room.list("mute")
    await sleep(0.1)
    await call.room.disconnect()
    await sleep(0.1)
    assert all_tasks() == before
    assert [each.cancel_reason for each in calls] == [1503, 1503]


@pytest.mark.parametrize("first", [{"n": 1, "round": 1}, {"kind": PROBE, "flags": Flag.BUSY}])
async def test_offers_another_link_if_the_first_frame_was_lost(call, first):
    bob = Page(call.room, "bob")
    bob.pump = lambda: None
    await sleep(0.1)
    frame = Frame(bob.link.id, form=Form.COPY, piece=user(b"early"), **first)
    call.room.data("bob", b"early")
    call.room.data("bob", write_frame(frame), LINK_TOPIC)
    await sleep(0.1)
    del bob.pump
    await sleep(0.1)
    await call.publish("linked", "bob")
    assert bob.link.id != frame.link
    assert (call.got, bob.texts) == (["early"], ["linked"])


async def test_takes_up_an_offer_that_is_answered_only_after_the_last_greeting(call):
    late = Page(call.room, "late")
    late.pump = lambda: None
    await sleep(50)
    del late.pump
    await sleep(0.1)
    await call.publish("linked", "late")
    assert late.texts == ["linked"]


async def test_waits_for_a_long_broadcast_before_it_disconnects_but_not_for_ever(call):
    call.alice.outcome = "waiting"
    await call.me.send_text("x" * 6000)
    start = now()
    await call.room.disconnect()
    assert 2000 <= now() - start <= 2500
    assert call.failures == [DeliveryFailure("alice", "disconnected", 1)]


async def test_repeats_what_was_lost_as_soon_as_its_own_reconnect_ends(call):
    call.alice.is_online = False
    await call.publish("lost", "alice")
    await sleep(0.1)
    call.alice.is_online = True
    call.room.emit("reconnected")
    await sleep(0.1)
    assert (call.alice.texts, call.failures) == (["lost"], [])


async def test_reports_what_a_page_lacks_when_the_agent_is_moved_and_links_to_the_pages_there(call):
    call.alice.is_online = False
    await call.publish("lost", "alice")
    await sleep(0.1)
    call.alice.is_online = True
    call.room.emit("moved")
    await sleep(0.1)
    await call.publish("next", "alice")
    await sleep(0.1)
    assert call.failures == [DeliveryFailure("alice", "disconnected", 1)]
    assert (call.alice.texts, call.me.plain) == (["next"], [])
