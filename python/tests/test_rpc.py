"""src/test/agent/rpc.test.ts has the same cases."""

import zlib
from asyncio import Event, sleep

import pytest
from livekit import rtc
from page import Page, request, user

from livekit_reliable import _packets as packets
from livekit_reliable._frame import Flag
from livekit_reliable._sdk import now


def last_request_id(call):
    return call.alice.got[-1].stream_header.attributes["lk.rpc_request_id"]


def responses(call):
    found = [packet.rpc_response for packet in call.alice.got if packet.HasField("rpc_response")]
    headers = [packet.stream_header for packet in call.alice.got]
    return {each.request_id: each.error.code for each in found} | {
        each.attributes["lk.rpc_request_id"]: each.inline_content.decode()
        for each in headers
        if each.topic == "lk.rpc_response"
    }


async def test_starts_a_handler_before_the_next_message(call):
    @call.me.register_rpc_method("tool")
    async def tool(invocation):
        call.got.append(invocation.payload)

    for i in range(0, 6, 2):
        call.alice.send(request(f"{i}", "tool", f"{i}", 1000))
        call.alice.send(user(f"{i + 1}".encode(), ""))
    await sleep(0.1)
    assert call.got == list("012345")


async def test_refuses_a_call_while_those_that_run_hold_too_much_also_over_a_new_link(call):
    ends = []

    @call.me.register_rpc_method("tool")
    async def tool(_):
        ends.append(Event())
        await ends[-1].wait()

    async def send(page):
        attributes, inline = {"lk.rpc_request_method": "tool"}, zlib.compress(bytes(2**25))[2:-4]
        fields = {"attributes": attributes, "inline_content": inline, "compression": 1}
        page.text("lk.rpc_request", "s", fields=fields)
        await sleep(0.1)

    await send(call.alice)
    reloaded = Page(call.room, "alice")
    await sleep(0.1)
    await send(reloaded)
    await send(reloaded)
    assert (len(ends), reloaded.got[-1].rpc_response.error.code) == (2, 1500)
    ends[0].set()
    await sleep(0.1)
    await send(reloaded)
    assert len(ends) == 3
    await call.room.disconnect()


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
    assert (await patient, await hasty, call.alice.texts, call.failures) == (
        "done",
        1501,
        ["x"],
        [],
    )


async def test_takes_what_comes_between_a_call_and_a_hang_up(call):
    call.room.on("data_received", lambda packet: call.got.append(packet.participant.identity))
    call.alice.send(request("1", "tool", "", 1000))
    call.alice.send(user(b"bye", ""))
    call.alice.is_online = False
    call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    await sleep(0.1)
    assert call.got == ["bye", "alice"]


@pytest.mark.parametrize("is_told", [False, True])
async def test_fails_a_waiting_call_as_soon_as_the_page_hangs_up(call, is_told):
    waiting = call.perform(60)
    await sleep(0.1)
    if is_told:
        call.alice.link.flags = Flag.LEAVING
        call.alice.link.probe(now())
        call.alice.pump()
    else:
        call.room.unlist("alice", rtc.DisconnectReason.CLIENT_INITIATED)
    await sleep(0.001)
    assert (waiting.result(), call.failures) == (1503, [])


async def test_lets_a_call_wait_for_its_method_unless_it_is_recalled_meanwhile(call):
    for name in ("kept", "recalled"):
        call.alice.send(request(name, "tool", name))
    await sleep(2)
    call.alice.send(packets.trailer("recalled", "cancelled"))
    call.me.register_rpc_method("tool", lambda data: call.got.append(data.payload) or "done")
    await sleep(10)
    assert (call.got, responses(call)) == (["kept"], {"kept": "done", "recalled": 1502})


async def test_refuses_a_call_whose_method_does_not_come_and_at_once_on_an_older_link(call):
    call.alice.send(request("early", "tool"))
    await sleep(4.9)
    assert responses(call) == {}
    await sleep(6)
    call.alice.send(request("late", "tool"))
    await sleep(0.001)
    assert responses(call) == {"early": 1400, "late": 1400}


async def test_shows_interceptors_the_calls_of_the_app_and_no_greeting(call):
    class Tracer(rtc.RpcInterceptor):
        async def intercept_outgoing(self, info, proceed):
            call.got.append(info.method)
            return await proceed(info)

    call.me.add_rpc_interceptor(Tracer())
    call.room.list("stock")
    await call.perform(1)
    assert (call.got, call.room.greeted) == (["tool"], ["alice", "stock"])


async def test_recalls_a_cancelled_call_that_the_page_has(call):
    waiting = call.perform(60)
    await sleep(0.1)
    waiting.cancel()
    await sleep(0.1)
    sent, recall = call.alice.got
    assert recall.stream_trailer.stream_id == sent.stream_header.attributes["lk.rpc_request_id"]
    assert recall.stream_trailer.reason


async def test_answers_with_the_error_that_fits_what_became_of_the_handler(call):
    @call.me.register_rpc_method("tool")
    async def tool(invocation):
        if invocation.payload == "large":
            return "x" * 2**23
        raise rtc.RpcError(7, "no") if invocation.payload == "own" else ValueError("a bug")

    for name in ("own", "bug", "large"):
        call.alice.send(request(name, "tool", name))
    await sleep(0.1)
    call.me.unregister_rpc_method("tool")
    call.alice.send(request("gone", "tool"))
    await sleep(6)
    assert responses(call) == {"own": 7, "bug": 1500, "large": 1504, "gone": 1400}


async def test_takes_an_ack_and_an_answer_only_from_the_page_that_was_called(call):
    bob = Page(call.room, "bob")
    await sleep(0.1)
    for page, code in ((bob, 1501), (call.alice, 1502)):
        result = call.perform(1)
        await sleep(0.1)
        page.send(packets.encode(rpc_ack={"request_id": last_request_id(call)}))
        bob.send(
            packets.encode(rpc_response={"request_id": last_request_id(call), "payload": "bob"})
        )
        assert await result == code


async def test_gives_the_caller_a_pages_error_or_its_response_that_comes_as_a_stream(call):
    failing = call.perform(1)
    await sleep(0.1)
    response = {"request_id": last_request_id(call), "error": {"code": 7}}
    call.alice.send(packets.encode(rpc_response=response))
    answered = call.perform(1)
    await sleep(0.1)
    attributes = {"lk.rpc_request_id": last_request_id(call)}
    call.alice.text("lk.rpc_response", "s", "done", {"attributes": attributes})
    assert (await failing, await answered) == (7, "done")


async def test_runs_an_interceptor_around_a_pages_calls_until_it_is_removed(call):
    class Guard(rtc.RpcInterceptor):
        async def intercept_incoming(self, invocation, proceed):
            return "stopped"

    call.me.register_rpc_method("tool", lambda _: "done")
    call.me.add_rpc_interceptor(guard := Guard())
    call.alice.send(request("first", "tool"))
    await sleep(0.1)
    call.me.remove_rpc_interceptor(guard)
    call.alice.send(request("second", "tool"))
    await sleep(0.1)
    assert responses(call) == {"first": "stopped", "second": "done"}
