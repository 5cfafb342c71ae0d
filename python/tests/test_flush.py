"""src/test/agent/flush.test.ts has the same cases."""

from asyncio import sleep
from math import inf, nan

import pytest
from livekit import rtc
from page import Page

from livekit_reliable import reliable
from livekit_reliable._frame import Form
from livekit_reliable._link import MiB
from livekit_reliable._sdk import after, now, spawn


async def flush(call, *timeout):
    """Returns the result, and the seconds taken."""
    started_at = now()
    lacking = await reliable(call.room).flush(*timeout)
    return lacking, (now() - started_at) / 1000


def about(least, most):
    return pytest.approx((least + most) / 2, abs=(most - least) / 2 + 0.001)


async def test_returns_at_once_when_nothing_is_under_way(call):
    call.alice.is_online = False
    assert await flush(call) == ([], 0)


async def test_waits_for_the_last_message_so_that_deleting_the_room_is_no_failure(call):
    call.alice.latency = 300
    await call.publish("bye", "alice")
    lacking, _ = await flush(call)
    call.room.emit("disconnected", rtc.DisconnectReason.ROOM_DELETED)
    assert (lacking, call.alice.texts, call.failures) == ([], ["bye"], [])


async def test_names_only_the_pages_that_lack_something_when_the_time_is_up(call):
    Page(call.room, "bob")
    await sleep(0.1)
    call.alice.is_online = False
    await call.publish("bye")
    assert await flush(call) == (["alice"], about(10, 10.1))
    assert await flush(call, 0.5) == (["alice"], about(0.5, 0.6))
    assert await flush(call, 0) == (["alice"], 0)


async def test_waits_through_an_outage(call):
    call.alice.is_online = False
    await call.publish("bye", "alice")
    after(3000, lambda: setattr(call.alice, "is_online", True))
    assert ((await flush(call))[0], call.alice.texts) == ([], ["bye"])


async def test_waits_for_a_large_send_that_nobody_awaits(call):
    call.alice.rate, call.me.delays, call.alice.latency = 1000, [0.3], 50
    spawn(call.me.send_text("x" * 2 * MiB, destination_identities=["alice"]))
    assert (await flush(call))[0] == []
    assert call.alice.got[-1].WhichOneof("value") == "stream_trailer"


async def test_waits_for_a_broadcast_that_the_sdk_has_yet_to_finish(call):
    call.me.delays = [2]
    spawn(call.me.send_text("x" * 100_000))
    assert (await flush(call, 1))[0] == ["alice"]
    assert await flush(call) == ([], about(0.9, 1.2))


async def test_takes_a_send_that_the_sdk_refuses_for_no_loss(call):
    call.me.delays = [0.3]
    refused = call.publish("no", "alice", topic="refused")
    assert (await flush(call))[0] == []
    with pytest.raises(TypeError):
        await refused


async def test_waits_for_what_was_written_to_an_open_stream_and_not_for_its_end(call):
    call.alice.rate = 1000
    writer = await call.me.stream_bytes("file", destination_identities=["alice"])
    spawn(writer.write(bytes(MiB)))
    spawn(writer.write(bytes(MiB)))
    assert (await flush(call))[0] == []
    assert sum(map(len, call.alice.contents)) == 2 * MiB


async def test_has_a_page_confirm_what_was_written_to_an_open_broadcast(call):
    writer = await call.me.stream_text()
    await sleep(0.1)
    call.me.delays = [0.3]
    spawn(writer.write("word"))
    assert await flush(call) == ([], about(0.3, 0.6))
    assert [message.size for message in call.alice.of(Form.PROGRESS)] == [4]
    call.alice.is_online = False
    await writer.write("lost")
    assert (await flush(call, 0.5))[0] == ["alice"]


async def test_does_not_wait_for_sends_that_follow_it(call):
    call.alice.latency = 300
    for i in range(400):
        after(50 * i, lambda: call.publish("more", "alice"))
    await sleep(1.01)
    assert await flush(call) == ([], about(0.25, 0.6))


async def test_names_a_page_as_soon_as_its_link_ends(call):
    call.alice.is_online = False
    await call.publish("bye", "alice")
    call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    assert await flush(call, inf) == (["alice"], about(5, 5))


async def test_names_a_page_whose_link_ends_before_the_sdk_has_finished_a_send(call):
    call.me.delays = [0.3]
    call.publish("bye", "alice")
    after(250, lambda: call.room.emit("disconnected", rtc.DisconnectReason.ROOM_DELETED))
    assert (await flush(call))[0] == ["alice"]


@pytest.mark.parametrize("timeout", [-1, nan, "5", None])
async def test_refuses_a_timeout_that_is_none(call, timeout):
    with pytest.raises(TypeError, match=r"flush\(\) takes a timeout in seconds"):
        await flush(call, timeout)
