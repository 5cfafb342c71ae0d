"""src/test/agent/presenceTracker.test.ts has the same cases."""

import struct
from asyncio import sleep
from math import nan
from types import SimpleNamespace

import pytest
from call import Room
from livekit import rtc
from page import Page

from livekit_reliable import reliable
from livekit_reliable._sdk import now

Kind, Reason = rtc.ParticipantKind, rtc.DisconnectReason
AVATAR = {"lk.publish_on_behalf": "agent"}
AWAY_AND_BACK = ["alice away", "alice back"]


class Output:
    def __init__(self, can_pause=True):
        self.can_pause, self.is_paused = can_pause, False

    def pause(self):
        self.is_paused = True

    def resume(self):
        self.is_paused = False


class Session:
    def __init__(self, audio):
        self.output, self.changes = SimpleNamespace(audio=audio), []

    @property
    def is_paused(self):
        return self.output.audio.is_paused

    @property
    def states(self):
        return [f"{change.identity} {change.state}" for change in self.changes]

    def shutdown(self, argument):
        return argument, self.is_paused

    aclose = drain = shutdown


async def watch(call, make_output=Output):
    session = Session(make_output())
    reliable(call.room, session=session, on_presence=session.changes.append)
    await sleep(1)
    return session


async def join(call, identity):
    page = Page(call.room, identity)
    await sleep(1)
    return page


async def cut(page):
    page.is_online = False
    await sleep(3)


async def mend(page):
    page.is_online = True
    await sleep(1)


async def test_asks_for_beats_only_with_session_or_on_presence(call):
    await sleep(5)
    assert not call.alice.is_watched
    for options in ({"session": Session(None)}, {"on_presence": print}):
        other = Room()
        reliable(other, **options)
        page = Page(other, "bob")
        await sleep(0.1)
        assert page.is_watched
    await watch(call)
    assert (call.alice.is_watched, call.got) == (True, [])


async def test_says_away_and_back_in_turn_and_holds_between_them(call):
    session = await watch(call)
    for speaks in (False, True, False):
        await cut(call.alice)
        if speaks:
            call.alice.spoke_at = now() - 2500
        await sleep(7)
        assert session.is_paused
        await mend(call.alice)
        assert (session.states, session.is_paused) == (AWAY_AND_BACK, False)
        away, back = session.changes
        assert 1.89 < away.seconds < 2.01 and 9.99 < back.seconds < 10.81
        assert (away.missed_speech, back.missed_speech) == (False, speaks)
        session.changes.clear()


async def test_holds_on_for_an_unlisted_page_and_hears_its_beats_without_a_name(call):
    session = await watch(call)
    await cut(call.alice)
    call.room.unlist("alice")
    await sleep(30)
    assert session.is_paused
    await mend(call.alice)
    assert (session.states, session.is_paused) == (AWAY_AND_BACK, False)


@pytest.mark.parametrize("reason", [Reason.CLIENT_INITIATED, Reason.PARTICIPANT_REMOVED])
async def test_leaving_is_no_absence_and_ends_a_hold(call, reason):
    session = await watch(call)
    await cut(await join(call, "bob"))
    call.alice.is_online = False
    call.room.unlist("alice", reason)
    await sleep(10)
    assert (session.states, session.is_paused) == (["bob away"], True)
    call.room.unlist("bob", reason)
    await sleep(0.2)
    assert not session.is_paused


@pytest.mark.parametrize(("wait", "is_stock"), [(0, False), (300, False), (0, True)])
async def test_says_back_for_another_page_with_the_identity(call, wait, is_stock):
    session = await watch(call)
    await cut(call.alice)
    call.room.unlist("alice")
    await sleep(wait)
    del call.room.pages["alice"]
    if is_stock:
        call.room.list("alice")
    else:
        Page(call.room, "alice")
    await sleep(10)
    assert (session.states, session.is_paused) == (AWAY_AND_BACK, False)


async def test_still_follows_its_first_user_after_many_others_have_gone(call):
    session = await watch(call)
    others = [Page(call.room, f"waiting_stream {i}") for i in range(102)]
    await sleep(1)
    for page in others:
        page.is_online = False
    await sleep(3)
    for page in others:
        call.room.unlist(page.identity, Reason.PARTICIPANT_REMOVED)
    await sleep(1)
    session.changes.clear()
    await cut(call.alice)
    assert session.states == ["alice away"]


async def test_holds_only_while_all_users_are_away(call):
    session = await watch(call)
    bob = await join(call, "bob")
    await cut(call.alice)
    assert not session.is_paused
    await cut(bob)
    assert session.is_paused
    await mend(call.alice)
    assert (session.states, session.is_paused) == (["alice away", "bob away", "alice back"], False)


@pytest.mark.parametrize(
    ("kind", "attributes", "is_held"),
    [
        (Kind.PARTICIPANT_KIND_STANDARD, {}, False),
        (Kind.PARTICIPANT_KIND_SIP, {}, False),
        (Kind.PARTICIPANT_KIND_STANDARD, AVATAR, True),
        (Kind.PARTICIPANT_KIND_AGENT, {}, True),
        (Kind.PARTICIPANT_KIND_EGRESS, {}, True),
        (Kind.PARTICIPANT_KIND_INGRESS, {}, True),
    ],
)
async def test_talks_on_only_for_a_stock_page_or_a_sip_caller(call, kind, attributes, is_held):
    session = await watch(call)
    call.room.list("other", kind, attributes)
    await cut(call.alice)
    assert (session.states, session.is_paused) == (["alice away"], is_held)


async def test_does_not_talk_on_for_an_avatar_that_has_a_link(call):
    session = await watch(call)
    await join(call, "avatar")
    call.room.remote_participants["avatar"].attributes = AVATAR
    await cut(call.alice)
    assert session.is_paused


async def test_counts_a_page_that_may_not_publish_data_as_present(call):
    session = await watch(call)
    permissions = call.room.remote_participants["alice"].permissions
    permissions.can_publish_data = False
    await cut(call.alice)
    permissions.can_publish_data = True
    await sleep(1)
    assert session.states == []
    await sleep(2)
    permissions.can_publish_data = False
    await sleep(0.2)
    assert (session.states, session.is_paused) == (AWAY_AND_BACK, False)


async def test_neither_the_hold_nor_the_frameworks_pause_undoes_the_other(call):
    audio = (await watch(call)).output.audio
    await cut(call.alice)
    audio.resume()
    assert audio.is_paused
    audio.pause()
    await mend(call.alice)
    assert audio.is_paused
    audio.resume()
    assert not audio.is_paused
    audio.pause()
    await cut(call.alice)
    audio.resume()
    assert audio.is_paused
    await mend(call.alice)
    assert not audio.is_paused


async def test_holds_an_output_that_is_set_late_replaced_or_put_back(call, caplog):
    session = await watch(call, lambda: None)
    await cut(call.alice)
    outputs = [Output(), Output()]
    for output in (*outputs, outputs[0]):
        session.output.audio = output
        await sleep(0.2)
        assert [each for each in outputs if each.is_paused] == [output]
    await mend(call.alice)
    assert (session.is_paused, caplog.messages) == (False, [])


async def test_moves_the_hold_to_a_new_session(call):
    old = await watch(call)
    await cut(call.alice)
    new = await watch(call)
    assert (old.is_paused, new.is_paused) == (False, True)


async def test_warns_once_of_an_output_that_cannot_pause(call, caplog):
    session = await watch(call, lambda: Output(False))
    await cut(call.alice)
    assert not session.is_paused
    session.output.audio = Output(False)
    await mend(call.alice)
    await cut(call.alice)
    assert ["cannot pause" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("method", ["aclose", "shutdown", "drain"])
async def test_lets_go_for_good_before_the_session_ends(call, method):
    session = await watch(call)
    await cut(call.alice)
    assert getattr(session, method)("argument") == ("argument", False)
    await sleep(1)
    assert not session.is_paused


async def test_lets_go_when_the_room_is_disconnected_and_says_no_more(call):
    session = await watch(call)
    await cut(call.alice)
    await call.room.disconnect()
    await mend(call.alice)
    assert (session.states, session.is_paused) == (["alice away"], False)


async def test_refuses_wrong_options_at_once_and_leaves_the_room_as_it_was(call):
    other = Room()
    for options, message in (
        ({"session": {}}, "session must be an AgentSession, got {}"),
        ({"session": Session}, "session must be an AgentSession, got <class"),
        ({"on_presence": "log"}, "on_presence must be callable, got 'log'"),
        ({"on_delivery_failed": {}}, "on_delivery_failed must be callable"),
    ):
        with pytest.raises(TypeError, match=message):
            reliable(other, **options)
    assert "emit" not in vars(other)


def fail(change):
    raise ValueError(change.state)


async def fail_later(change):
    fail(change)


@pytest.mark.parametrize("callback", [fail, fail_later])
async def test_logs_a_callback_that_raises_and_goes_on(call, caplog, callback):
    session = await watch(call)
    reliable(call.room, on_presence=callback)
    await cut(call.alice)
    assert session.is_paused
    await mend(call.alice)
    assert not session.is_paused
    assert [str(record.exc_info[1]) for record in caplog.records] == ["away", "back"]


async def test_is_not_brought_back_by_malformed_beats_or_another_links(call, caplog):
    session = await watch(call)
    await cut(call.alice)
    own = call.alice.link.id
    for link, pace, quiet_for in ((own, nan, 0), (own, 400, -1), (7, 400, 0)):
        call.room.beat("alice", struct.pack(">4d", link, now(), pace, quiet_for))
        call.room.beat("alice", struct.pack(">4d", own, now(), 400, 0)[:31])
        await sleep(0.4)
    assert (session.states, call.got) == (["alice away"], [])
    assert ["malformed" in message for message in caplog.messages] == [True]
