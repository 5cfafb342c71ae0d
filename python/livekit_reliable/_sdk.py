"""What the companion relies on in `livekit`, and how it runs the app's code."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable
from typing import Any, Callable, TypeVar

from livekit import rtc

T = TypeVar("T")

logger = logging.getLogger("livekit_reliable")

_ROOM_METHODS = (
    "emit connect disconnect register_text_stream_handler unregister_text_stream_handler "
    "register_byte_stream_handler unregister_byte_stream_handler"
)
_PARTICIPANT_METHODS = (
    "publish_data send_text stream_text stream_bytes send_file "
    "perform_rpc register_rpc_method unregister_rpc_method add_rpc_interceptor"
)
_CLASSES = (
    "TextStreamReader ByteStreamReader TextStreamWriter ByteStreamWriter StreamError RpcCallInfo"
)

_tasks: set[asyncio.Future[Any]] = set()


def check_sdk(room: rtc.Room) -> None:
    wanted = ((room, _ROOM_METHODS), (rtc.LocalParticipant, _PARTICIPANT_METHODS), (rtc, _CLASSES))
    missing = [
        name
        for owner, names in wanted
        for name in names.split()
        if not callable(getattr(owner, name, None))
    ]
    if missing:
        raise TypeError(
            f"reliable() needs an rtc.Room of livekit 1.1.21 or a later 1.x, "
            f"but found no {', '.join(missing)}"
        )


def sdk_class(name: str) -> Any:
    """A class to derive from. If the SDK lacks it, `check_sdk` says so, and not an import."""
    return getattr(rtc, name, object)


def registered_before(owner: object, table: str) -> Any:
    """What the app registered before it called `reliable()`.

    The SDK has no public way to list that, and without it those handlers would miss all that
    comes over a link. This and `has_listener` only read what is private, and do without it.
    """
    return vars(owner).get(table, ())


def has_listener(room: rtc.Room, event: str) -> bool:
    listeners = vars(room).get("_events")
    return listeners is None or bool(listeners.get(event))


def rpc_error(name: str) -> rtc.RpcError:
    code = rtc.RpcError.ErrorCode[name]
    return rtc.RpcError(code, rtc.RpcError.ErrorMessage[code])


def run_app(callback: Callable[..., object], *args: object) -> None:
    try:
        result = callback(*args)
        if inspect.iscoroutine(result):
            spawn(result)
    except Exception:
        logger.exception("error in a callback of the app")


def spawn(work: Awaitable[T]) -> asyncio.Future[T]:
    """The loop itself holds a task only weakly."""
    task = asyncio.ensure_future(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def now() -> float:
    """In milliseconds, as all times here."""
    return asyncio.get_running_loop().time() * 1000


def after(delay: float, run: Callable[[], object]) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(delay / 1000, run)


def remember(table: dict[Any, Any], key: object, size: int, value: object = None) -> None:
    """Adds to a table that drops its oldest entry past `size`."""
    table[key] = value
    if len(table) > size:
        del table[next(iter(table))]
