from __future__ import annotations

import asyncio
from math import inf
from typing import Callable

from livekit import rtc

from ._linked_page import LinkedPage
from ._presence import TICK, Beat, Presence, PresenceChange
from ._sdk import after, now, run_app
from ._speech_hold import SpeechHold

# How many away pages are remembered after their link ends, so that `back` can be reported.
_MAX_ABSENT = 100
_NON_USER_KINDS = (
    rtc.ParticipantKind.PARTICIPANT_KIND_AGENT,
    rtc.ParticipantKind.PARTICIPANT_KIND_EGRESS,
    rtc.ParticipantKind.PARTICIPANT_KIND_INGRESS,
)


def _is_user(participant: rtc.RemoteParticipant) -> bool:
    """Whether this is a person. An avatar may be a standard participant, so its attribute is
    checked.
    """
    is_avatar = participant.attributes.get("lk.publish_on_behalf")
    return participant.kind not in _NON_USER_KINDS and not is_avatar


class PresenceTracker:
    """Tracks each linked page's presence, tells the app, and pauses speech while all users are
    away.
    """

    def __init__(self, room: rtc.Room, peers: Callable[[], list[LinkedPage]]) -> None:
        self.on_presence: Callable[[PresenceChange], object] | None = None
        self.hold: SpeechHold | None = None
        self._room, self._peers = room, peers
        self._pages: dict[str, Presence] = {}
        self._timer: asyncio.TimerHandle | None = None

    def watch(self) -> None:
        """Asks each linked page for beats, if the app has a use for them."""
        if not self.on_presence and not self.hold:
            return
        for peer in self._peers():
            peer.ask_for_beats()
            self._pages.setdefault(peer.identity, Presence(peer.identity, now()))
            self._timer = self._timer or after(TICK, self._tick)

    def hear(self, identity: str) -> None:
        if identity in self._pages:
            self._pages[identity].hear(now())

    def beat(self, beat: Beat) -> None:
        """Finds the page by link id, since after a rejoin its beats arrive before the room lists
        it.
        """
        for peer in self._peers():
            if peer.link.id == beat.link and peer.identity in self._pages:
                self._tell(self._pages[peer.identity].beat(beat, now()))

    def declined(self, identity: str) -> None:
        """Marks a participant as present because it cannot send beats to show that it is."""
        if identity in self._pages:
            self._tell(self._pages[identity].arrive(now()))

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self.hold:
            self.hold.set(False)

    def _tick(self) -> None:
        self._timer = after(TICK, self._tick)
        pages, listed = self._pages, self._room.remote_participants
        linked = {peer.identity for peer in self._peers()}
        # A page that has hung up is not reported as away.
        staying = {peer.identity for peer in self._peers() if peer.leaves_at == inf}
        for identity, presence in list(pages.items()):
            if identity in listed and not listed[identity].permissions.can_publish_data:
                self.declined(identity)
            elif identity in staying:
                self._tell(presence.tick(now()))
            if identity not in linked and not presence.is_away:
                del pages[identity]
        if len(absent := [identity for identity in pages if identity not in linked]) > _MAX_ABSENT:
            del pages[absent[0]]
        users = (staying - set(listed)) | {name for name, each in listed.items() if _is_user(each)}
        if self.hold:
            self.hold.set(bool(users) and all(u in pages and pages[u].is_away for u in users))

    def _tell(self, change: PresenceChange | None) -> None:
        if change and self.on_presence:
            run_app(self.on_presence, change)
