from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Optional

from livekit import rtc

from ._sdk import after, discard, now, registered_before, run_app

_CHAT = ("text", "lk.chat")
# How long a stream waits for its handler. Chat waits for `session.start()`, which takes longer.
_HANDLER_WAIT = 5000
_CHAT_WAIT = 30_000
# The most streams from one sender that may wait for a handler.
_MAX_WAITING = 1000

Handler = Callable[[Any, str], object]
# Sends a stream on to its handler. The callback hears whether one took it.
PassOn = Callable[[Callable[[bool], None]], None]


@dataclass(eq=False)
class WaitingStream:
    """A stream on its way to a handler."""

    # "text" or "byte", and the topic.
    key: tuple[str, str]
    identity: str
    enter: Callable[[Handler], None]
    # Called on a timeout or a full queue, with the topic's handler if there is one.
    expire: Callable[[Optional[Handler]], None]  # noqa: UP045
    # Whether the stream must wait even if its handler is registered and its sender is listed.
    is_blocked: Callable[[], bool] = lambda: False


class Handlers:
    """Holds the app's stream handlers, and queues streams that arrive before their handler.
    `intercept` gets each stream from the SDK first, and calls back if it is to be delivered.
    """

    def __init__(self, room: rtc.Room, intercept: Callable[[Any, str, PassOn], None]) -> None:
        self._room = room
        self._intercept = intercept
        self._handlers: dict[tuple[str, str], Handler] = {}
        # The waiting streams of each sender, with the time at which each expires.
        self._waiting: dict[str, dict[WaitingStream, float]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._wrap("text")
        self._wrap("byte")

    def admit(self, waiting_stream: WaitingStream) -> None:
        handler = self._handlers.get(waiting_stream.key)
        # Deliver queued streams first, to keep each topic in order. A topic without a handler
        # blocks no other.
        if handler and waiting_stream.identity in self._waiting:
            self._wake()
        if handler and self._can_deliver(waiting_stream):
            return waiting_stream.enter(handler)
        queue = self._waiting.setdefault(waiting_stream.identity, {})
        if len(queue) >= _MAX_WAITING:
            return waiting_stream.expire(handler)
        queue[waiting_stream] = now() + (
            _CHAT_WAIT if waiting_stream.key == _CHAT and not handler else _HANDLER_WAIT
        )
        self._timer = self._timer or after(_HANDLER_WAIT, self._wake)

    def dismiss(self, waiting_stream: WaitingStream) -> None:
        self._waiting.get(waiting_stream.identity, {}).pop(waiting_stream, None)

    def wake_soon(self) -> None:
        """Schedules a recheck of the waiting streams. It is deferred because code that registers a
        handler does not expect the handler to run during that call.
        """
        if self._waiting:
            after(0, self._wake)

    def _admit_plain(
        self, key: tuple[str, str], reader: Any, identity: str, settle: Callable[[bool], None]
    ) -> None:
        def enter(handler: Handler | None) -> None:
            settle(handler is not None)
            run_app(handler, reader, identity) if handler else discard(reader)

        self.admit(WaitingStream(key, identity, enter, enter))

    def _wake(self) -> None:
        soonest = now() + _HANDLER_WAIT
        for identity, queue in list(self._waiting.items()):
            for waiting_stream, until in list(queue.items()):
                handler = self._handlers.get(waiting_stream.key)
                if waiting_stream not in queue:
                    continue
                if handler and self._can_deliver(waiting_stream):
                    del queue[waiting_stream]
                    waiting_stream.enter(handler)
                elif now() >= until:
                    del queue[waiting_stream]
                    waiting_stream.expire(handler)
                else:
                    soonest = min(soonest, until)
            if not queue:
                del self._waiting[identity]
        if self._timer:
            self._timer.cancel()
        self._timer = after(soonest - now(), self._wake) if self._waiting else None

    def _can_deliver(self, waiting_stream: WaitingStream) -> bool:
        """Chat waits until its sender is listed, because the agent frameworks would drop it."""
        is_listed = (
            not waiting_stream.identity or waiting_stream.identity in self._room.remote_participants
        )
        return (is_listed or waiting_stream.key != _CHAT) and not waiting_stream.is_blocked()

    def _wrap(self, kind: str) -> None:
        register = getattr(self._room, f"register_{kind}_stream_handler")
        unregister = getattr(self._room, f"unregister_{kind}_stream_handler")

        def listen(topic: str) -> None:
            def arrive(reader: Any, identity: str) -> None:
                self._intercept(
                    reader, identity, partial(self._admit_plain, (kind, topic), reader, identity)
                )

            # If the app already has a handler, leave it registered so that the SDK reports the
            # duplicate.
            if (kind, topic) not in self._handlers:
                unregister(topic)
            register(topic, arrive)

        def add(topic: str, handler: Handler) -> None:
            listen(topic)
            self._handlers[kind, topic] = handler
            self.wake_soon()

        def remove(topic: str) -> None:
            self._handlers.pop((kind, topic), None)
            if (kind, topic) != _CHAT:
                unregister(topic)

        earlier = dict(registered_before(self._room, f"_{kind}_stream_handlers"))
        if kind == _CHAT[0]:
            listen(_CHAT[1])
        for topic, handler in earlier.items():
            add(topic, handler)
        setattr(self._room, f"register_{kind}_stream_handler", add)
        setattr(self._room, f"unregister_{kind}_stream_handler", remove)
