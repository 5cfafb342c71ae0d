"""Exactly-once data, streams and RPC between an agent and pages on livekit-client-reliable."""

from __future__ import annotations

from typing import Callable

from livekit import rtc

from ._companion import Companion
from ._failure import DeliveryFailure
from ._presence import PresenceChange
from ._sdk import check_sdk
from ._speech_hold import Session

__all__ = ["Companion", "DeliveryFailure", "PresenceChange", "reliable"]

_ATTRIBUTE = "_livekit_reliable"


def reliable(
    room: rtc.Room,
    *,
    session: Session | None = None,
    on_presence: Callable[[PresenceChange], object] | None = None,
    on_delivery_failed: Callable[[DeliveryFailure], object] | None = None,
) -> Companion:
    """Makes reliable data, streams and RPC between this room and each page that runs
    livekit-client-reliable arrive exactly once and in order, through reconnects of either side.
    With ``session``, the agent also holds its speech while its user is away.

    Call it before or after ``connect()``, and before ``session.start()``. A second call only sets
    options. Without ``on_delivery_failed``, each failure is logged as one warning.
    """
    check_sdk(room)
    if session is not None and (
        isinstance(session, type) or not hasattr(getattr(session, "output", None), "audio")
    ):
        raise TypeError(f"reliable(): session must be an AgentSession, got {session!r}")
    for name, value in (("on_presence", on_presence), ("on_delivery_failed", on_delivery_failed)):
        if value is not None and not callable(value):
            raise TypeError(f"reliable(): {name} must be callable, got {value!r}")
    companion: Companion = vars(room).get(_ATTRIBUTE) or Companion(room)
    setattr(room, _ATTRIBUTE, companion)
    companion._configure(session, on_presence, on_delivery_failed)
    return companion
