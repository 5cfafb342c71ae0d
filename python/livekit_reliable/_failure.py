from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

EndReason = Literal["away", "left", "replaced", "overflow", "reset", "disconnected"]


@dataclass(frozen=True)
class DeliveryFailure:
    """A page lacks something that the agent sent."""

    identity: str
    reason: Literal["dropped"] | EndReason
    """
    - ``dropped``: the page has no handler or listener for a message that was directed to it.

    With any other reason, the link to the page has ended while something was under way:

    - ``away``: the page stayed away too long.
    - ``left``: it hung up or was removed.
    - ``replaced``: it reloaded, or another page took its identity.
    - ``overflow``: too much was waiting for it.
    - ``reset``: the page gave the link up, or an outage cut its set-up short.
    - ``disconnected``: the agent's own room was disconnected.
    """
    count: int
    """How many of the agent's packets the page may lack. With 0, an open stream was cut."""
    topic: str | None = None
    """With ``dropped``: the message's topic."""
