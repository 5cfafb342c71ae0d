"""src/test/agent/receiving.test.ts has the same cases."""

import zlib
from asyncio import sleep

import pytest
from livekit import rtc
from page import Page, user

from livekit_reliable import _packets as packets
from livekit_reliable._frame import LINK_TOPIC, Form

# A frame's `part`, on the first packet of a message.
FIRST_PART = 1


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
        call.alice.send(user(b"", topic), topic)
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


@pytest.mark.parametrize(
    "text", ["".join(f"€{i}" for i in range(30_000)), "€" * 1_000_000], ids=len
)
async def test_inflates_a_stream_that_is_cut_inside_a_character(call, text):
    packed = zlib.compress(text.encode())[2:-4]
    call.read("t")
    call.alice.text("t", "s", fields={"compression": 1})
    for at in range(0, len(packed), 1001):
        call.alice.send(packets.chunk("s", 0, packed[at : at + 1001]))
    call.alice.send(packets.trailer("s"))
    await sleep(0.1)
    assert call.got == [text]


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


async def test_confirms_a_stream_on_a_spare_topic_that_has_no_handler(call):
    outcomes = {"lk.agent.pre-connect-audio-buffer": True, "lk-chat-topic": True, "other": False}
    for topic in outcomes:
        call.alice.text(topic, topic, "x")
    await sleep(6)
    assert call.alice.outcomes == outcomes


async def test_fails_a_stream_that_is_shorter_or_longer_than_it_says(call):
    call.read("t")
    for size in (3, 4, 5):
        call.alice.text("t", f"{size}", "four", {"total_length": size})
        await sleep(0.1)
    assert call.got[0].startswith(", then read length exceeded")
    assert call.got[1:] == ["four", "four, then stream data is incomplete"]


async def test_fails_a_stream_past_the_rooms_max_payload_byte_length(call):
    limit = rtc.DataStreamOptions(max_payload_byte_length=4)
    await call.begin(options=rtc.RoomOptions(data_stream=limit))
    call.read("t")
    for text in ("four", "seven"):
        call.alice.text("t", text, text)
        await sleep(0.1)
    assert call.got == ["four", ", then stream payload exceeds maximum size"]


async def test_gives_the_app_one_of_the_two_copies_of_a_dtmf_tone_with_its_sender(call):
    call.room.on(
        "sip_dtmf_received",
        lambda tone: call.got.append(f"{tone.digit} from {tone.participant.identity}"),
    )
    call.room.emit("sip_dtmf_received", rtc.SipDTMF(1, "1", call.room.remote_participants["alice"]))
    for code in (1, 2):
        call.alice.send(packets.encode(sip_dtmf={"code": code, "digit": f"{code}"}), form=Form.COPY)
    await sleep(5)
    assert call.got == ["1 from alice", "2 from alice"]


async def test_fails_the_reader_of_a_stream_that_the_page_aborts_and_takes_its_resend(call):
    call.read("t")
    call.alice.text("t", "s", id=5, part=FIRST_PART)
    call.alice.send(packets.chunk("s", 0, b"half"))
    await sleep(0.1)
    call.alice.send(packets.trailer("s", "aborted"))
    await sleep(0.1)
    call.alice.text("t", "again", "whole", id=5)
    await sleep(0.1)
    assert call.got == ["half, then stream closed abnormally: aborted", "whole"]


async def test_confirms_no_message_that_it_cannot_give_the_app_and_takes_the_next(call):
    call.read("t")
    call.alice.send(user(b"", LINK_TOPIC), "nested")
    call.alice.text("t", "unreadable", "x", {"compression": 2})
    call.alice.send(packets.trailer("unknown"), "stray")
    call.alice.text("t", "next", "fine")
    await sleep(0.1)
    assert call.alice.outcomes == {
        "nested": False,
        "unreadable": False,
        "stray": False,
        "next": True,
    }
    assert call.got == ["fine"]


async def test_gives_a_byte_stream_to_its_handler_with_its_name(call):
    readers = []
    call.room.register_byte_stream_handler("t", lambda reader, _: readers.append(reader))
    header = {"stream_id": "s", "topic": "t", "byte_header": {"name": "a.bin"}}
    call.alice.send(packets.encode(stream_header=header))
    for index, byte in enumerate((255, 0)):
        call.alice.send(packets.chunk("s", index, bytes([byte])))
    call.alice.send(packets.trailer("s"))
    await sleep(0.1)
    (reader,) = readers
    assert (reader.info.name, [chunk async for chunk in reader]) == ("a.bin", [b"\xff", b"\0"])
