from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable
from typing import Callable

from livekit import rtc

from ._frame import write_greeting
from ._sdk import after, spawn

# Retry delays for an unanswered greeting. A page that may not publish data never answers.
_RETRIES = (2000, 4000, 8000, 16_000)
# The retry delay if a link exists. It is short, since that link may be stalled until the page
# answers.
_RETRY_WITH_LINK = 1000


class _Offer:
    def __init__(self, link_id: int) -> None:
        self.id = link_id
        self.timer: asyncio.TimerHandle | None = None


class Greeter:
    """Offers each participant a link by calling a reserved RPC method (the "greeting"). Stock SDKs
    answer UNSUPPORTED_METHOD without involving their app.
    """

    def __init__(
        self,
        call: Callable[[str, str], Awaitable[object]],
        current_link: Callable[[str], int],
        declined: Callable[[str], object],
    ) -> None:
        self._call = call
        self._current_link = current_link
        self._declined = declined
        self._offers: dict[str, _Offer] = {}
        self._asking: set[asyncio.Future[None]] = set()

    def greet(self, identity: str) -> None:
        # Reuse the id of a pending offer, since the page may still accept it.
        earlier = self._offers.get(identity)
        self.forget(identity)
        offer = _Offer(earlier.id if earlier else 1 + secrets.randbelow(2**48 - 1))
        self._offers[identity] = offer
        self._send(identity, offer, 0)

    def has_offered(self, identity: str, link_id: int) -> bool:
        return identity in self._offers and self._offers[identity].id == link_id

    def forget(self, identity: str) -> None:
        offer = self._offers.pop(identity, None)
        if offer and offer.timer:
            offer.timer.cancel()

    def clear(self) -> None:
        for identity in list(self._offers):
            self.forget(identity)
        for task in self._asking:
            task.cancel()

    def _send(self, identity: str, offer: _Offer, attempt: int) -> None:
        if self._current_link(identity):
            offer.timer = after(_RETRY_WITH_LINK, lambda: self._send(identity, offer, 0))
        elif attempt < len(_RETRIES):
            offer.timer = after(_RETRIES[attempt], lambda: self._send(identity, offer, attempt + 1))
        self._asking.add(task := spawn(self._ask(identity, offer)))
        task.add_done_callback(self._asking.discard)

    async def _ask(self, identity: str, offer: _Offer) -> None:
        """A successful response does not stop the retries: the page's link frame does."""
        try:
            await self._call(identity, write_greeting(offer.id, self._current_link(identity)))
        except Exception as error:
            is_refused = getattr(error, "code", 0) == rtc.RpcError.ErrorCode.UNSUPPORTED_METHOD
            if is_refused and self._offers.get(identity) is offer:
                self.forget(identity)
                self._declined(identity)
