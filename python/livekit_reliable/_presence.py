from __future__ import annotations

import struct
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

# The interval of `tick`. Any time beyond two intervals counts as a stall of the event loop.
TICK = 100
# A page is away after silence this much longer than its beat interval (`pace`): about three lost
# beats.
_BASE_TIMEOUT = 1500
# The timeout is at least this many beat intervals, so that a throttled tab may lose two beats.
_MIN_PACES = 3
_MAX_TIMEOUT = 8000
# The factor by which the jitter estimate decays with each beat.
_JITTER_DECAY = 0.95
# A beat is on time if its arrival gap and its send gap differ by less than this.
_ON_TIME = 200


@dataclass(frozen=True)
class PresenceChange:
    """A linked page has gone silent, or can hear the agent again. The two alternate."""

    identity: str
    state: Literal["away", "back"]
    seconds: float
    """Seconds since the last packet before the page went silent."""
    missed_speech: bool = False
    """With ``back``: its published, unmuted microphone carried speech in that time."""


class Beat(NamedTuple):
    """A page's sign of life: see "Beats" in docs/wire-format.md."""

    link: float
    sent_at: float
    pace: float
    quiet_for: float


def read_beat(data: bytes) -> Beat:
    """Raises if it is malformed."""
    beat = Beat(*struct.unpack_from(">4d", data))
    if not all(number >= 0 for number in beat):
        raise ValueError("a beat that cannot be read")
    return beat


class Presence:
    """Decides from a page's heartbeats ("beats") when it is away and when it is back."""

    def __init__(self, identity: str, now: float) -> None:
        self.is_away = False
        self._identity = identity
        # Elapsed time without event loop stalls, during which the page's packets wait unread.
        self._awake_for = 0.0
        self._ticked_at = now
        self._heard_at, self._heard_awake_for = now, 0.0
        self._last: Beat | None = None
        self._last_at, self._last_awake_for = now, 0.0
        self._jitter = 0.0

    def tick(self, now: float) -> PresenceChange | None:
        self._advance(now)
        # No timeout before the first beat: the page may not have our request for beats yet.
        if not self._last:
            return None
        base = max(_BASE_TIMEOUT + self._last.pace, _MIN_PACES * self._last.pace)
        timeout = min(_MAX_TIMEOUT, base + 2 * self._jitter)
        if self.is_away or self._awake_for < self._heard_awake_for + timeout:
            return None
        self.is_away = True
        return PresenceChange(self._identity, "away", (now - self._heard_at) / 1000)

    def hear(self, now: float) -> None:
        """Any packet keeps a page present. Only a beat brings it back."""
        self._advance(now)
        if not self.is_away:
            self._heard_at, self._heard_awake_for = now, self._awake_for

    def beat(self, beat: Beat, now: float) -> PresenceChange | None:
        self.hear(now)
        last, last_at, last_awake_for = self._last, self._last_at, self._last_awake_for
        self._last, self._last_at, self._last_awake_for = beat, now, self._awake_for
        # A page that has reloaded has a new clock.
        if not last or beat.sent_at <= last.sent_at:
            return None
        gap = beat.sent_at - last.sent_at
        if self.is_away:
            # Only an on-time beat counts: a burst of buffered beats does not show that the path
            # works now.
            return self.arrive(now, beat.quiet_for) if abs(now - last_at - gap) < _ON_TIME else None
        self._jitter = max(self._jitter * _JITTER_DECAY, self._awake_for - last_awake_for - gap)
        return None

    def arrive(self, now: float, quiet_for: float = inf) -> PresenceChange | None:
        """Marks the page as present. Returns the change, if it was away."""
        was_away, silence = self.is_away, now - self._heard_at
        self.is_away = False
        self.hear(now)
        if not was_away:
            return None
        return PresenceChange(self._identity, "back", silence / 1000, quiet_for < silence)

    def _advance(self, now: float) -> None:
        self._awake_for += min(now - self._ticked_at, 2 * TICK)
        self._ticked_at = now
