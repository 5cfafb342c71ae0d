"""src/test/agent/companion.test.ts has the same cases."""

import zlib
from asyncio import Event, all_tasks, sleep
from unittest.mock import create_autospec

import pytest
from call import Page, Room
from livekit import rtc

from livekit_reliable import DeliveryFailure, reliable
from livekit_reliable import _packets as packets
from livekit_reliable._frame import ACK, LINK_TOPIC, Frame, write_frame
from livekit_reliable._protobuf import entries, write
from livekit_reliable._sdk import spawn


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


async def test_keeps_a_directed_message_directed(call):
    bob = Page(call.room, "bob")
    await sleep(0.1)
    await call.publish("one", "alice")
    await call.publish("two", "alice", "stock")
    assert (call.alice.texts, bob.texts) == (["one", "two"], [])
    assert call.me.plain == [("two", ["stock"])]


async def test_starts_between_two_sends_and_takes_over_open_streams(call):
    writer = await call.me.stream_text(stream_id="open")
    await writer.write("é" * 8000)
    call.room.sdk_delay = 0.5
    spawn(call.me.send_text("before"))
    bob = Page(call.room, "bob")
    await sleep(0.1)
    spawn(writer.write("after"))
    await sleep(0.1)
    assert (bob.start, len(call.me.plain)) == (None, 1)
    await sleep(0.5)
    assert (bob.start, bob.texts, bob.got[0][1].number(2)) == (["open"], ["after"], 2)
    assert call.alice.texts[-2:] == ["before", "after"]
    assert call.alice.got[-2][1].text(1) == "chosen by the SDK"


async def test_serves_what_was_registered_before_it(call):
    def prepare():
        call.read("early")
        call.me.register_rpc_method("early", lambda _: call.got.append("called"))

    await call.begin(prepare)
    call.alice.send(packets.rpc_request("1", "early", "", 1000))
    call.alice.text("early", "s", "read")
    await sleep(0.1)
    assert call.got == ["called", "read"]
    with pytest.raises(ValueError, match="already set"):
        call.read("early")


async def test_starts_a_handler_before_the_next_message(call):
    @call.me.register_rpc_method("tool")
    async def tool(invocation):
        call.got.append(invocation.payload)

    for i in range(0, 6, 2):
        call.alice.send(packets.rpc_request(f"{i}", "tool", f"{i}", 1000))
        call.alice.send(packets.user(f"{i + 1}".encode(), ""))
    await sleep(0.1)
    assert call.got == list("012345")


async def test_keeps_chat_for_the_session_and_the_listing(call):
    call.alice.text("lk.chat", "chat")
    call.alice.send(packets.chunk("chat", 0, b"hello"))
    call.alice.send(packets.trailer("chat"), "end")
    call.room.stream("stock", "lk.chat", "early")
    await sleep(20)
    assert call.alice.outcomes == {}
    call.read("lk.chat")
    await sleep(0.1)
    assert (call.got, call.alice.outcomes) == (["hello"], {"chat": True, "end": True})
    call.room.list("stock")
    await sleep(0.1)
    assert call.got == ["hello", "plain early"]


async def test_refuses_a_stream_without_a_handler_and_takes_its_resend(call):
    call.alice.text("late", "first", "x", id=5)
    await sleep(6)
    call.read("late")
    call.alice.text("late", "second", "x", id=5)
    await sleep(0.1)
    assert (call.got, call.alice.outcomes) == (["x"], {"first": False, "second": True})


async def test_confirms_no_data_that_nothing_listens_for_but_the_spare_copy_of_chat(call):
    call.room._events.clear()
    for topic in ("order", "lk-chat-topic"):
        call.alice.send(packets.user(b"", topic), topic)
    await sleep(0.1)
    assert call.alice.outcomes == {"order": False, "lk-chat-topic": True}


async def test_drops_a_repeated_id_after_a_reload_and_while_the_first_is_open(call):
    call.read("t")
    for name in "ab":
        call.alice.text("t", name, id=5, part=1)
    for name in "ba":
        call.alice.send(packets.chunk(name, 0, name.encode()))
        call.alice.send(packets.trailer(name), id=5, part=3)
    await sleep(0.1)
    assert call.alice.outcomes == {"a": True, "b": True}
    call.room.unlist("alice")
    reloaded = Page(call.room, "alice")
    await sleep(0.1)
    reloaded.text("t", "c", "c", id=5)
    await sleep(0.1)
    assert (call.got, reloaded.outcomes) == (["a"], {"c": True})


async def test_takes_one_copy_and_what_a_reloaded_page_sends_before_its_link(call):
    room = call.room
    call.read("t")
    room.data("alice", b"both")
    call.alice.send(packets.user(b"both", ""))
    call.alice.text("t", "twin", "link")
    room.stream("alice", "t", "twin")
    await sleep(0.1)
    room.data("alice", b"new page")
    room.unlist("alice")
    Page(room, "alice", ["overtaken"])
    await sleep(0.1)
    room.stream("alice", "t", "overtaken")
    await sleep(0.1)
    assert call.got == ["both", "link", "new page", "plain overtaken"]


async def test_finds_out_by_itself_that_a_stock_page_has_taken_the_identity(call):
    del call.room.pages["alice"]
    call.room.data("alice", b"stock")
    await sleep(3)
    assert call.got == ["stock"]


@pytest.mark.parametrize(
    "text", ["".join(f"€{i}" for i in range(30_000)), "€" * 1_000_000], ids=len
)
async def test_inflates_a_stream_that_is_cut_inside_a_character(call, text):
    packed = zlib.compress(text.encode())[2:-4]
    call.read("t")
    call.alice.text("t", "s", compression=1)
    for at in range(0, len(packed), 1001):
        call.alice.send(packets.chunk("s", 0, packed[at : at + 1001]))
    call.alice.send(packets.trailer("s"))
    await sleep(0.1)
    assert call.got == [text]


async def test_keeps_a_call_for_as_long_as_its_caller_waits(call):
    call.alice.is_online = False
    call.room.unlist("alice")
    patient, hasty, cancelled = call.perform(120), call.perform(8), call.perform(120)
    await sleep(100)
    cancelled.cancel()
    await sleep(0.1)
    call.alice.is_online = True
    call.room.list("alice")
    await sleep(0.1)
    call.alice.answer()
    assert (await patient, await hasty, len(call.alice.got), call.failures) == ("done", 1501, 1, [])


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
    assert call.failures == [DeliveryFailure("alice", "replaced", 4)]


async def test_warns_once_of_a_page_that_stays_away(call, caplog):
    await call.begin(is_listening=False)
    call.alice.is_online = False
    for _ in range(200):
        await call.publish("x")
        await sleep(1)
    assert len(caplog.messages) == 1
    assert "'alice' ended (away) with 6" in caplog.messages[0]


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


async def test_lets_no_page_that_talks_but_confirms_nothing_hold_up_a_broadcast(call):
    async def broadcast():
        for _ in range(200):
            await call.publish("x" * 60_000)

    call.alice.is_online = False
    spawn(broadcast())
    counts = []
    for _ in range(4):
        call.room.data("alice", write_frame(Frame(call.alice.link.id, ACK, have=1)), LINK_TOPIC)
        await sleep(1)
        counts.append(len(call.me.plain))
    assert counts[1] < counts[3] == 200


async def test_breaks_off_a_stream_that_is_left_unread_past_the_bound(call):
    readers = []
    call.room.register_text_stream_handler("t", lambda reader, _: readers.append(reader))
    call.alice.text("t", "s")
    for i in range(1, 71):
        call.alice.send(packets.chunk("s", 0, bytes(2**20)), i)
        await sleep(0.1)
    assert (call.alice.outcomes[60], call.alice.outcomes[70]) == (True, False)
    with pytest.raises(rtc.StreamError, match="unread"):
        await readers[0].read_all()


async def test_drops_and_logs_malformed_frames_and_takes_none_for_anothers_link(call, caplog):
    forged = write_frame(Frame(call.alice.link.id, n=2, round=1, piece=packets.user(b"x", "")))
    call.room.list("mallory")
    for sender in ("mallory", "hidden"):
        call.room.data(sender, forged, LINK_TOPIC)
    for i in range(100):
        call.room.data("alice", bytes([8, 255, 128 + i]), LINK_TOPIC)
    call.alice.send(b"\x12\x7f", "cut")
    call.alice.send(packets.user(b"fine", ""))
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


async def test_takes_what_comes_between_a_call_and_a_hang_up(call):
    call.room.on("data_received", lambda packet: call.got.append(packet.participant.identity))
    call.alice.send(packets.rpc_request("1", "tool", "", 1000))
    call.alice.send(packets.user(b"bye", ""))
    call.alice.is_online = False
    call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    await sleep(0.1)
    assert call.got == ["bye", "alice"]


async def test_refuses_a_call_while_those_that_run_hold_too_much_also_over_a_new_link(call):
    ends = []

    @call.me.register_rpc_method("tool")
    async def tool(_):
        ends.append(Event())
        await ends[-1].wait()

    async def request(page):
        attributes, inline = {"lk.rpc_request_method": "tool"}, zlib.compress(bytes(2**25))[2:-4]
        fields = write((3, "lk.rpc_request"), *entries(8, attributes), (9, b""), (11, inline))
        page.send(write((packets.HEADER, fields + write((12, 1)))))
        await sleep(0.1)

    await request(call.alice)
    reloaded = Page(call.room, "alice")
    await sleep(0.1)
    await request(reloaded)
    await request(reloaded)
    assert (len(ends), packets.read_outcome(reloaded.got[-1][1]).code) == (2, 1500)
    ends[0].set()
    await sleep(0.1)
    await request(reloaded)
    assert len(ends) == 3
    await call.room.disconnect()


async def test_leaves_no_task_after_it_disconnects(call):
    calls, before = [], all_tasks()

    @call.me.register_rpc_method("tool")
    async def tool(invocation):
        calls.append(invocation)
        await sleep(60)

    bob = Page(call.room, "bob")
    await sleep(0.1)
    for page in (call.alice, bob):
        page.send(packets.rpc_request("1", "tool", "", 60_000))
    await sleep(0.1)
    call.room.unlist("bob", rtc.DisconnectReason.PARTICIPANT_REMOVED)
    call.room.pages["mute"] = None
    call.room.list("mute")
    await sleep(0.1)
    await call.room.disconnect()
    await sleep(0.1)
    assert all_tasks() == before
    assert [each.cancel_reason for each in calls] == [1503, 1503]
