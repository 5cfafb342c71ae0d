from math import inf

_MIN_WINDOW = 48 * 1024
MAX_WINDOW = 2 * 1024 * 1024
# The window's headroom beyond two round trips, in milliseconds at the link's rate.
_SLACK = 250
_MAX_ROUND_TRIP = 2000


class AckWindow:
    """How many bytes of streams a link should have unacked.

    The server queues all that it is given, and whatever is sent next waits behind that. So the
    window follows the rate at which acks come: large enough to keep the path full, and small enough
    to drain in a moment.
    """

    def __init__(self) -> None:
        self.size: float = _MIN_WINDOW
        # The shortest time from a write to its ack.
        self._round_trip: float = _MAX_ROUND_TRIP
        # The bytes that were acked since `_since`.
        self._bytes = 0
        self._since = -inf

    def restart(self, now: float) -> None:
        """Restarts the rate measurement after idle time, which says nothing about the path."""
        if now > self._since + self._span:
            self._since, self._bytes = now, 0

    def acked(self, size: int, round_trip: float, now: float) -> None:
        self._round_trip = min(self._round_trip, round_trip)
        self._bytes += size
        spans = (now - self._since) / self._span
        wanted = max(self.size, self._bytes) if spans < 1 else self._bytes / spans
        self.size = max(_MIN_WINDOW, min(MAX_WINDOW, wanted))
        if spans >= 1:
            self._since, self._bytes = now, 0

    @property
    def _span(self) -> float:
        return 2 * self._round_trip + _SLACK
