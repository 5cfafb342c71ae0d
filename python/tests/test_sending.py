"""src/test/agent/sending.test.ts has the same cases."""

import os
import zlib
from asyncio import gather, sleep
from unittest.mock import AsyncMock

import pytest
from page import Page

from livekit_reliable import DeliveryFailure
from livekit_reliable._frame import ACK, CLOSE, LINK_TOPIC, Flag, Form, Frame, write_frame
from livekit_reliable._sdk import now, spawn

LONG = "".join(f"€{i}😀" for i in range(20_000))
NAMED = [Form.PLACE, Form.HEADER, Form.TRAILER]
TO = {"destination_identities": ["alice"]}


async def ask(page, size):
    page.send(b"", form=Form.ASK, stream=page.messages[0].stream, size=size)
    await sleep(1)
    return [message.packet for message in page.of(Form.REST)]


async def test_keeps_a_directed_message_directed(call):
    bob = Page(call.room, "bob")
    await sleep(0.1)
    await call.publish("one", "alice")
    await call.publish("two", "alice", "stock")
    assert (call.alice.texts, bob.texts) == (["one", "two"], [])
    assert call.me.plain == [("two", ["alice", "stock"])]
    assert call.alice.forms == [Form.PACKET, Form.COPY]


async def test_lets_no_page_that_talks_but_confirms_nothing_hold_up_a_broadcast(call):
    async def broadcast():
        for _ in range(200):
            await call.publish("x" * 60_000)

    call.alice.is_online = False
    spawn(broadcast())
    counts = []
    for _ in range(4):
        call.room.data("alice", write_frame(Frame(call.alice.link.id, ACK)), LINK_TOPIC)
        await sleep(1)
        counts.append(len(call.me.plain))
    assert counts[1] < counts[3] == 200


async def test_shows_the_sdk_a_directed_text_without_its_content_and_returns_its_true_size(call):
    info = await call.me.send_text("sécret", **TO)
    assert (call.me.rehearsed, call.me.plain, call.alice.texts) == ([""], [], ["sécret"])
    assert (info.stream_id, info.size) == (call.alice.got[0].stream_header.stream_id, 7)


async def test_lets_nothing_into_a_link_that_the_sdk_refuses(call):
    me = call.me
    for to in ([], ["alice"]):
        options = {"topic": "refused", "destination_identities": to}
        sends = [me.publish_data("x", **options), me.send_text("x", **options)]
        sends += [me.stream_text(**options), me.stream_bytes("name", **options)]
        sends += [me.send_text(LONG, **options), me.send_file(__file__, **options)] if to else []
        for error in await gather(*sends, return_exceptions=True):
            assert repr(error) == "TypeError('refused by the SDK')"
    with pytest.raises(TypeError):
        await me.send_text("secret", destination_identity=["bob"])
    await call.publish("next")
    assert (call.alice.forms, call.alice.texts) == ([Form.COPY], ["next"])


async def test_gives_up_the_place_of_a_long_broadcast_that_the_sdk_refuses(call):
    with pytest.raises(TypeError):
        await call.me.send_text(LONG, topic="refused")
    await sleep(0.1)
    assert call.alice.forms == [Form.PLACE, Form.TRAILER]
    assert call.alice.got[0].stream_trailer.reason == "it could not be sent"


async def test_keeps_the_order_of_calls_that_are_not_awaited(call):
    me = call.me
    me.delays = [0.4, 0.3, 0.2, 0.1]
    sends = [
        me.send_text("1"),
        me.publish_data("2", **TO),
        me.send_text(LONG),
        me.send_text("4", **TO),
    ]
    await gather(*map(spawn, sends), call.perform(1))
    forms = [form for form in call.alice.forms if form <= Form.PLACE]
    assert forms == [Form.COPY, Form.PACKET, Form.PLACE, Form.PACKET, Form.PACKET]
    assert call.alice.texts == ["1", "2", "4", "x"]


async def test_sends_one_copy_where_the_sdk_builds_send_text_on_stream_text(call):
    async def send_text(text, **options):
        writer = await call.me.stream_text(**options)
        await writer.write(text)
        await writer.aclose()
        return writer.info

    await call.begin(lambda: vars(call.me).update(send_text=send_text))
    await call.me.send_text("once")
    assert (call.alice.forms, call.alice.texts, len(call.me.plain)) == ([Form.COPY], ["once"], 1)


async def test_finishes_a_send_whose_task_is_cancelled(call):
    me = call.me
    me.delays = [0.5] * 4
    sends = [
        me.publish_data("all"),
        me.send_text("you", **TO),
        me.send_text(LONG),
        me.send_text(LONG, **TO),
    ]
    tasks = [spawn(send) for send in sends]
    await sleep(0.1)
    for task in tasks:
        task.cancel()
    await sleep(2)
    assert ("".join(call.alice.texts), len(me.plain)) == ("allyou" + LONG, 2)
    assert [form for form in call.alice.forms if form in NAMED] == NAMED
    assert call.alice.link.is_caught_up


async def test_names_a_long_text_and_has_every_byte_from_where_a_page_asks(call):
    alice, size = call.alice, len(LONG.encode())
    alice.outcome = "waiting"
    await call.me.send_text(LONG)
    await sleep(0.1)
    assert (alice.forms, alice.contents, len(call.me.plain)) == (NAMED, [], 1)
    assert [message.size for message in alice.messages] == [size, 0, size]
    # A page decodes each piece by itself.
    pieces = await ask(alice, len(LONG[:20_000].encode()))
    assert "".join(piece.decode() for piece in pieces) == LONG[20_000:]


async def test_sends_a_file_once_and_every_byte_to_a_page_that_asks_or_is_addressed(call, tmp_path):
    alice, path, content = call.alice, tmp_path / "file", os.urandom(300_001)
    path.write_bytes(content)
    alice.outcome = "waiting"
    await call.me.send_file(str(path), topic="t")
    await sleep(0.1)
    header = alice.got[0].stream_header
    assert (alice.forms, header.topic, header.total_length) == (NAMED, "t", 300_001)
    assert b"".join(await ask(alice, 0)) == content
    await call.me.send_file(str(path), **TO)
    await sleep(0.1)
    assert (call.me.rehearsed, len(call.me.plain)) == (["0 bytes"], 1)
    assert b"".join(alice.contents) == content


async def test_cuts_a_long_directed_text_between_characters_or_compresses_it(call):
    bob = Page(call.room, "bob")
    await sleep(0.1)
    bob.link.flags = Flag.INFLATES
    bob.link.probe(now())
    await sleep(0.1)
    await call.me.send_text(LONG, destination_identities=["alice", "bob"])
    await sleep(0.1)
    assert "".join(call.alice.texts) == LONG
    assert zlib.decompress(b"".join(bob.contents), -zlib.MAX_WBITS).decode() == LONG
    assert [page.got[0].stream_header.compression for page in (call.alice, bob)] == [0, 1]
    assert call.me.plain == []


async def test_lets_a_link_that_begins_while_a_stream_is_open_repair_the_rest(call):
    writer = await call.me.stream_text(stream_id="open")
    other = await call.me.stream_text(destination_identities=["stock"])
    await writer.write("é" * 8000)
    bob = Page(call.room, "bob")
    bob.outcome = "waiting"
    await sleep(0.1)
    await gather(writer.write("after"), writer.aclose(), other.write("not for bob"))
    await sleep(0.1)
    assert bob.forms == [Form.EARLIER_HEADER, Form.TRAILER]
    assert (bob.got[0].stream_header.stream_id, bob.messages[1].size) == ("open", 16_005)
    assert await ask(bob, 16_000) == [b"after"]


async def test_keeps_a_call_from_waiting_behind_a_stream_on_a_slow_path(call):
    call.alice.rate, call.alice.latency = 250, 100
    writer = await call.me.stream_bytes("name", **TO)
    spawn(writer.write(bytes(2**23)))
    await sleep(10)
    assert sum(map(len, call.alice.contents)) > 0.85 * 250 * 10_000
    call.perform(15)
    await sleep(1)
    assert "x" in call.alice.texts


async def test_opens_its_window_on_a_fast_path_and_carries_one_write_of_70_mb(call):
    call.alice.rate, call.alice.latency = 10_000, 100
    content = os.urandom(1009) * 69_376
    writer = await call.me.stream_bytes("name", **TO)
    spawn(gather(writer.write(content), writer.aclose()))
    await sleep(10)
    assert (call.alice.got[-1].WhichOneof("value"), call.failures) == ("stream_trailer", [])
    is_whole = b"".join(call.alice.contents) == content
    assert is_whole


async def test_tells_once_of_each_dropped_directed_message_unless_the_frameworks_sent_it(call):
    call.alice.outcome = "refused"
    for topic in ("stream", "lk.transcription", "lk.agent.events"):
        writer = await call.me.stream_text(topic=topic, **TO)
        await gather(writer.write("a"), writer.write("b"), writer.aclose())
    await call.publish("x", "alice", topic="data")
    await call.publish("x", topic="broadcast")
    await call.me.send_text(LONG, topic="named", destination_identities=["alice", "stock"])
    await sleep(5)
    topics = ("stream", "data", "named")
    assert call.failures == [DeliveryFailure("alice", "dropped", 1, topic) for topic in topics]


async def test_tells_of_a_directed_message_whose_link_ends_while_the_sdk_judges_it(call):
    call.me.delays = [0.5]
    call.publish("x", "alice")
    await sleep(0.1)
    call.room.data("alice", write_frame(call.alice.link.control(CLOSE, 1)), LINK_TOPIC)
    await sleep(1)
    assert (call.alice.texts, call.me.plain) == ([], [])
    assert call.failures == [DeliveryFailure("alice", "reset", 1)]


async def test_tells_of_a_directed_message_that_waits_for_its_handler_when_the_page_reloads(call):
    call.alice.outcome = "waiting"
    for topic in ("order", "lk.transcription"):
        await call.me.send_text("x", topic=topic, **TO)
    await call.me.send_text("all")
    await sleep(0.1)
    call.room.unlist("alice")
    Page(call.room, "alice")
    await sleep(0.1)
    assert call.failures == [DeliveryFailure("alice", "replaced", 1)]


async def test_tells_a_page_that_it_is_busy_until_the_sdk_has_finished_a_send(call):
    call.me.delays = [0.5]
    call.publish("x")
    call.alice.link.probe(now())
    await sleep(0.1)
    assert not call.alice.link.is_caught_up
    await sleep(0.5)
    assert call.alice.link.is_caught_up


async def test_sends_plainly_too_if_the_page_may_not_publish_and_so_cannot_ack(call):
    call.room.remote_participants["alice"].permissions.can_publish_data = False
    await call.publish("x", "alice")
    assert (call.alice.forms, len(call.me.plain)) == ([Form.COPY], 1)


async def test_ends_a_broadcast_stream_in_an_error_if_the_sdk_fails_a_write(call):
    writer = await call.me.stream_text()
    await writer.write("one")
    call.me.send = AsyncMock(side_effect=ConnectionError("engine is closed"))
    with pytest.raises(ConnectionError):
        await writer.write("two")
    await sleep(0.1)
    assert call.alice.got[-1].stream_trailer.reason == "engine is closed"
