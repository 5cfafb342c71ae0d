"""What the companion relies on in `livekit`, and how it runs the app's code."""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
import logging
from collections.abc import Awaitable
from contextvars import ContextVar
from math import inf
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
    "perform_rpc register_rpc_method unregister_rpc_method"
)
_CLASSES = "TextStreamReader ByteStreamReader TextStreamInfo ByteStreamInfo"

# Whether the SDK leaves streams to its Rust core. If not, its readers go on past a lost chunk and
# never fail, so it has no class for their errors.
HAS_NATIVE_STREAMS = hasattr(rtc, "StreamError")
StreamError: type[Exception] = getattr(rtc, "StreamError", ConnectionError)

# Older SDKs call one send method from another. Such inner calls must bypass our wrappers.
_is_inside_sdk = ContextVar("is_inside_sdk", default=False)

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
            f"reliable() needs an rtc.Room of livekit 1.1.8 or a later 1.x, "
            f"but found no {', '.join(missing)}"
        )


def sdk_class(name: str) -> Any:
    """Returns an SDK base class, or `object` so that `check_sdk`, not the import, reports its
    absence.
    """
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


def without_interceptors(local: rtc.LocalParticipant) -> Callable[..., Awaitable[str]]:
    """The SDK's `perform_rpc`, less the app's interceptors. The framework traces calls with one."""
    if not hasattr(type(local), "perform_rpc"):
        # The framework's console mode has a mock.
        return local.perform_rpc
    bare = copy.copy(local)
    vars(bare)["_rpc_interceptors"] = []
    return functools.partial(type(local).perform_rpc, bare)


def discard(reader: object) -> None:
    """Lets go of a reader that nobody will read, if the SDK has a way to."""
    getattr(reader, "close", lambda: None)()


class SdkCall:
    """A call of one of the SDK's methods, with all its arguments by name."""

    def __init__(self, method: Callable[..., Awaitable[Any]], arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self._method = method

    def start(self, **changes: object) -> asyncio.Future[Any]:
        return spawn(self.run(**changes))

    async def run(self, **changes: object) -> Any:
        token = _is_inside_sdk.set(True)
        try:
            return await self._method(**{**self.arguments, **changes})
        finally:
            _is_inside_sdk.reset(token)


def replace_method(
    owner: object, name: str, stand_in: Callable[[SdkCall], Awaitable[Any] | None]
) -> None:
    """Gives the calls of a method to `stand_in`, which returns None for those that it leaves alone.

    The SDK itself refuses the arguments that do not fit its signature.
    """
    # An older SDK may lack it, and so does the class of the mock in the framework's console mode.
    if not hasattr(type(owner), name):
        return
    method = getattr(owner, name)
    signature = inspect.signature(getattr(type(owner), name))

    @functools.wraps(method)
    async def replacement(*args: Any, **options: Any) -> Any:
        try:
            _, *arguments = signature.bind(owner, *args, **options).arguments.items()
        except TypeError:
            return await method(*args, **options)
        work = None if _is_inside_sdk.get() else stand_in(SdkCall(method, dict(arguments)))
        return await (work or method(*args, **options))

    setattr(owner, name, replacement)


def rpc_error(name: str) -> rtc.RpcError:
    code = rtc.RpcError.ErrorCode[name]
    return rtc.RpcError(code, rtc.RpcError.ErrorMessage[code])


def run_app(callback: Callable[..., object], *args: object) -> None:
    try:
        result = callback(*args)
        if inspect.iscoroutine(result):
            spawn(_await_app(result))
    except Exception:
        logger.exception("error in a callback of the app")


async def _await_app(work: Awaitable[object]) -> None:
    try:
        await work
    except Exception:
        logger.exception("error in a callback of the app")


def spawn(work: Awaitable[T]) -> asyncio.Future[T]:
    """Starts a task and keeps a reference to it, since the event loop holds tasks only weakly."""
    task = asyncio.ensure_future(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def finish(work: Awaitable[T]) -> Awaitable[T]:
    """As in the SDK, a send that has begun goes on when its caller is cancelled."""
    return asyncio.shield(spawn(work))


def now() -> float:
    """In milliseconds, as all times here."""
    return asyncio.get_running_loop().time() * 1000


def after(delay: float, run: Callable[[], object]) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(delay / 1000, run)


class Alarm:
    """A timer that is only brought forward, so that steady traffic does not set one per message."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._timer: asyncio.TimerHandle | None = None
        self._at = inf

    def set(self, at: float) -> None:
        if at < self._at:
            self.cancel()
            self._timer, self._at = after(at - now(), self._wake), at

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._at = inf

    def _wake(self) -> None:
        self._at = inf
        self._ring()


def remember(table: dict[Any, Any], key: object, size: int, value: object = None) -> None:
    """Adds to a table that drops its oldest entry past `size`."""
    table[key] = value
    if len(table) > size:
        del table[next(iter(table))]
