from dataclasses import dataclass
from typing import Literal

Reason = Literal["away", "left", "replaced", "overflow", "reset", "disconnected"]


@dataclass(frozen=True)
class DeliveryFailure:
    """The link to one page has ended while something was under way."""

    identity: str
    reason: Reason
    """
    - ``away``: the page stayed away too long.
    - ``left``: it hung up or was removed.
    - ``replaced``: it reloaded, or another page took its identity.
    - ``overflow``: too much was waiting for it.
    - ``reset``: the page gave the link up, or an outage cut its set-up short.
    - ``disconnected``: the agent's own room was disconnected.
    """
    count: int
    """How many of the agent's packets the page may lack. With 0, an open stream was cut."""
