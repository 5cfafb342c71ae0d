from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Any, Callable, Optional

from livekit import rtc

from ._sdk import after, discard, now, registered_before, run_app

_CHAT = ("text", "lk.chat")
# How long a stream waits for its handler. Chat waits for `session.start()`, which takes longer.
_HANDLER_WAIT = 5000
_CHAT_WAIT = 30_000
# Streams that wait, from each sender.
_MAX_WAITING = 1000

Handler = Callable[[Any, str], object]


@dataclass(eq=False)
class WaitingStream:
    """A stream on its way to a handler."""

    # "text" or "byte", and the topic.
    key: tuple[str, str]
    identity: str
    enter: Callable[[Handler], None]
    # It has waited too long. It is given the handler, if there is one.
    turn_away: Callable[[Optional[Handler]], None]  # noqa: UP045
    # Whether it waits for something more than its handler and its sender's listing.
    is_blocked: Callable[[], bool] = lambda: False


class Handlers:
    """The app's stream handlers, and the waiting room for streams that come before them.

    `screen` stands between the SDK and each stream that did not come over a link.
    """

    def __init__(
        self, room: rtc.Room, screen: Callable[[Any, str, Callable[[], None]], None]
    ) -> None:
        self._room = room
        self._screen = screen
        self._handlers: dict[tuple[str, str], Handler] = {}
        # By sender, each with the time at which it is turned away.
        self._waiting: dict[str, dict[WaitingStream, float]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._wrap("text")
        self._wrap("byte")

    def admit(self, waiting_stream: WaitingStream) -> None:
        handler = self._handlers.get(waiting_stream.key)
        # Those of one topic enter in order, and a topic without a handler holds up no other.
        if handler and waiting_stream.identity in self._waiting:
            self._wake()
        if handler and self._may_enter(waiting_stream):
            return waiting_stream.enter(handler)
        line = self._waiting.setdefault(waiting_stream.identity, {})
        if len(line) >= _MAX_WAITING:
            return waiting_stream.turn_away(handler)
        line[waiting_stream] = now() + (
            _CHAT_WAIT if waiting_stream.key == _CHAT and not handler else _HANDLER_WAIT
        )
        self._timer = self._timer or after(_HANDLER_WAIT, self._wake)

    def dismiss(self, waiting_stream: WaitingStream) -> None:
        self._waiting.get(waiting_stream.identity, {}).pop(waiting_stream, None)

    def wake_soon(self) -> None:
        """Call it when something that a stream may wait for has happened.

        Not at once: the code that registers a handler does not expect it to run before it goes on.
        """
        if self._waiting:
            after(0, self._wake)

    def _wake(self) -> None:
        soonest = now() + _HANDLER_WAIT
        for identity, line in list(self._waiting.items()):
            for waiting_stream, until in list(line.items()):
                handler = self._handlers.get(waiting_stream.key)
                if waiting_stream not in line:
                    continue
                if handler and self._may_enter(waiting_stream):
                    del line[waiting_stream]
                    waiting_stream.enter(handler)
                elif now() >= until:
                    del line[waiting_stream]
                    waiting_stream.turn_away(handler)
                else:
                    soonest = min(soonest, until)
            if not line:
                del self._waiting[identity]
        if self._timer:
            self._timer.cancel()
        self._timer = after(soonest - now(), self._wake) if self._waiting else None

    def _may_enter(self, waiting_stream: WaitingStream) -> bool:
        """The frameworks drop chat from anyone whom the room does not list."""
        is_listed = (
            not waiting_stream.identity or waiting_stream.identity in self._room.remote_participants
        )
        return (is_listed or waiting_stream.key != _CHAT) and not waiting_stream.is_blocked()

    def _wrap(self, kind: str) -> None:
        register = getattr(self._room, f"register_{kind}_stream_handler")
        unregister = getattr(self._room, f"unregister_{kind}_stream_handler")

        def listen(topic: str) -> None:
            def arrive(reader: Any, identity: str) -> None:
                def enter(handler: Handler | None) -> None:
                    run_app(handler, reader, identity) if handler else discard(reader)

                waiting_stream = WaitingStream((kind, topic), identity, enter, enter)
                self._screen(reader, identity, lambda: self.admit(waiting_stream))

            # If the app has one already, the SDK raises its own error.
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
