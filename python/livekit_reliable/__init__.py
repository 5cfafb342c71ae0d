"""Exactly-once data, streams and RPC between an agent and pages on livekit-client-reliable."""

from __future__ import annotations

from typing import Callable

from livekit import rtc

from ._companion import Companion
from ._failure import DeliveryFailure
from ._sdk import check_sdk

__all__ = ["DeliveryFailure", "reliable"]

_ATTRIBUTE = "_livekit_reliable"


def reliable(
    room: rtc.Room, *, on_delivery_failed: Callable[[DeliveryFailure], object] | None = None
) -> None:
    """Makes reliable data, streams and RPC between this room and each page that runs
    livekit-client-reliable arrive exactly once and in order, through reconnects of either side.

    Call it before or after ``connect()``, and before ``session.start()``. A second call only sets
    options. Without ``on_delivery_failed``, each failure is logged as one warning.
    """
    check_sdk(room)
    companion: Companion = vars(room).get(_ATTRIBUTE) or Companion(room)
    setattr(room, _ATTRIBUTE, companion)
    companion.on_delivery_failed = on_delivery_failed or companion.on_delivery_failed
