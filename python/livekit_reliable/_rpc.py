from __future__ import annotations

import asyncio
import inspect
import logging
import time
import uuid
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf
from typing import Any, Callable

from livekit import rtc
from livekit.protocol import models

from . import _packets as packets
from ._failure import EndReason
from ._frame import LINK_CALL_PREFIX
from ._link import MAX_MESSAGE, Message, MiB
from ._linked_page import LinkedPage
from ._outbox import Outbox
from ._packets import Header
from ._sdk import (
    SdkCall,
    after,
    now,
    registered_before,
    replace_method,
    rpc_error,
    spawn,
    without_interceptors,
)

_REQUEST_TOPIC, _RESPONSE_TOPIC = RPC_TOPICS = ("lk.rpc_request", "lk.rpc_response")
_ID, _METHOD = "lk.rpc_request_id", "lk.rpc_request_method"
_TIMEOUT, _VERSION = "lk.rpc_request_response_timeout_ms", "lk.rpc_request_version"
# The same value as the SDK's default.
_DEFAULT_TIMEOUT = 15_000
# An incoming request waits this long for its method to be registered, but only during the start-up
# time after its link began.
_METHOD_WAIT = 5000
_START_UP_TIME = 10_000
# Limits the payload size of one identity's running requests. The minimum cost caps their number at
# 10,000.
_MAX_LOAD = 64 * MiB
_MIN_COST = ceil(_MAX_LOAD / 10_000)


@dataclass
class _Call:
    peer: LinkedPage
    result: asyncio.Future[str | None] = field(default_factory=asyncio.Future)
    is_acked: bool = False
    # Set if the identity was listed again but its link was still suspended, so a new page may hold
    # it. The value is the link's `quiet_since` at the time of the call.
    suspended_quiet_since: float | None = None

    def settle(self, outcome: str | rtc.RpcError | None) -> None:
        if self.result.done():
            return
        if isinstance(outcome, rtc.RpcError):
            self.result.set_exception(outcome)
        else:
            self.result.set_result(outcome)

    def time_out(self) -> None:
        self.settle(rpc_error("RESPONSE_TIMEOUT" if self.is_acked else "CONNECTION_TIMEOUT"))


@dataclass(eq=False)
class _WaitingRequest:
    """A page's request that waits for its method to be registered."""

    peer: LinkedPage
    # The id by which the page can cancel the request.
    id: str
    method: str
    may_start: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    def end(self, may_start: bool) -> None:
        if not self.may_start.done():
            self.may_start.set_result(may_start)


class Rpc:
    """RPC over links, with the methods and interceptors that the app gives its local participant.

    `linked` gives the link that a call goes over. `started` is called when a handler's task has
    been made, and has yet to run.
    """

    def __init__(
        self,
        room: rtc.Room,
        outbox: Outbox,
        linked: Callable[[str], LinkedPage | None],
        started: Callable[[], None],
    ) -> None:
        self._room, self._outbox, self._linked, self._started = room, outbox, linked, started
        self._methods: dict[str, Callable[..., Any]] = {}
        self._interceptors: list[Any] = []
        self._calls: dict[str, _Call] = {}
        self._early: set[_WaitingRequest] = set()
        self._running: dict[asyncio.Future[None], rtc.RpcInvocationData] = {}
        self._loads: dict[str, int] = {}

    def wrap(self, local: rtc.LocalParticipant) -> None:
        methods = self._methods = dict(registered_before(local, "_rpc_handlers"))
        layers = self._interceptors = list(registered_before(local, "_rpc_interceptors"))
        sdk = {name: getattr(local, name) for name in dir(type(local)) if "_rpc_" in name}
        self._perform_bare = without_interceptors(local)

        def register_rpc_method(method_name: str, handler: Any = None) -> Any:
            if handler is None:
                return partial(register_rpc_method, method_name)
            registered = sdk["register_rpc_method"](method_name, handler)
            methods[method_name] = handler
            for call in self._early:
                if call.method == method_name:
                    call.end(True)
            return registered

        def unregister_rpc_method(method: str) -> None:
            sdk["unregister_rpc_method"](method)
            methods.pop(method, None)

        def add_rpc_interceptor(interceptor: object) -> None:
            sdk["add_rpc_interceptor"](interceptor)
            if all(layer is not interceptor for layer in layers):
                layers.append(interceptor)

        def remove_rpc_interceptor(interceptor: object) -> None:
            sdk["remove_rpc_interceptor"](interceptor)
            layers[:] = [layer for layer in layers if layer is not interceptor]

        for wrapper in (
            *(register_rpc_method, unregister_rpc_method),
            *(add_rpc_interceptor, remove_rpc_interceptor),
        ):
            if wrapper.__name__ in sdk:
                setattr(local, wrapper.__name__, wrapper)
        replace_method(local, "perform_rpc", self._perform_rpc)

    def serve(
        self, peer: LinkedPage, request: models.RpcRequest, deadline: float, cancel_id: str
    ) -> None:
        loads, identity, timeout = self._loads, peer.identity, request.response_timeout_ms
        peer.send(Message(packets.encode(rpc_ack=models.RpcAck(request_id=request.id))))
        if loads.get(identity, 0) >= _MAX_LOAD:
            return self._respond(peer, request.id, rpc_error("APPLICATION_ERROR"))
        call = rtc.RpcInvocationData(request.id, identity, request.payload, timeout / 1000)
        vars(call).update(method=request.method, cancel_reason=None)
        task = spawn(self._answer(peer, call, deadline, cancel_id))
        timer = after(timeout, lambda: _cancel(task, call, "RESPONSE_TIMEOUT"))
        cost = max(_MIN_COST, len(request.id) + len(request.payload))
        self._running[task], loads[identity] = call, loads.get(identity, 0) + cost

        def finish(_: object) -> None:
            timer.cancel()
            del self._running[task]
            loads[identity] -= cost
            if not loads[identity]:
                del loads[identity]

        task.add_done_callback(finish)
        self._started()

    def streamed(self, peer: LinkedPage, header: Header, payload: str, deadline: float) -> None:
        """A request or a response that came as a text stream."""
        request_id, attributes = header.attributes.get(_ID, ""), header.attributes
        if header.topic != _REQUEST_TOPIC:
            return self.answered(peer, models.RpcResponse(request_id=request_id, payload=payload))
        request = models.RpcRequest(
            id=request_id,
            method=attributes.get(_METHOD, ""),
            payload=payload,
            response_timeout_ms=int(min(float(attributes.get(_TIMEOUT, _DEFAULT_TIMEOUT)), 2**31)),
        )
        self.serve(peer, request, deadline, header.stream_id)

    def acked(self, peer: LinkedPage, request_id: str) -> None:
        if (call := self._calls.get(request_id)) and call.peer is peer:
            call.is_acked = True

    def answered(self, peer: LinkedPage, response: models.RpcResponse) -> None:
        if (call := self._calls.get(response.request_id)) and call.peer is peer:
            error = response.error
            failure = rtc.RpcError(error.code, error.message, error.data)
            call.settle(failure if response.HasField("error") else response.payload)

    def cancelled(self, peer: LinkedPage, cancel_id: str) -> None:
        """Drops a waiting request that the page cancelled, by its request id or stream id."""
        for call in self._early:
            if call.peer is peer and call.id == cancel_id:
                call.end(False)

    def ended(self, peer: LinkedPage, reason: EndReason) -> None:
        for early in self._early:
            if early.peer is peer:
                early.end(False)
        for call in self._calls.values():
            if call.peer is peer:
                is_unsent = (
                    reason == "replaced" and call.suspended_quiet_since == peer.link.quiet_since
                )
                call.settle(None if is_unsent else rpc_error("RECIPIENT_DISCONNECTED"))

    def cancel_handlers(self) -> None:
        """Cancels running handlers. As in the SDK, the room's end does so, but not a caller's."""
        for task, call in self._running.items():
            _cancel(task, call, "RECIPIENT_DISCONNECTED")

    def _perform_rpc(self, call: SdkCall) -> Awaitable[str] | None:
        if not self._linked(call.arguments["destination_identity"]):
            return None
        if not self._interceptors:
            return self._perform(call.arguments)

        def chain(info: Any) -> Awaitable[str]:
            return self._perform(vars(info))

        perform: Callable[[Any], Awaitable[str]] = chain
        for layer in reversed(self._interceptors):
            perform = partial(_intercept, layer.intercept_outgoing, perform)
        return perform(rtc.RpcCallInfo(**call.arguments))

    async def _perform(self, arguments: dict[str, Any]) -> str:
        method, payload = arguments["method"], arguments["payload"]
        seconds = arguments.get("response_timeout")
        seconds = _DEFAULT_TIMEOUT / 1000 if seconds is None else seconds
        is_usual = isinstance(seconds, (int, float)) and 0 <= seconds < 2**32 / 1000
        # Leave invalid or unusual arguments for the SDK to validate.
        if not (is_usual and isinstance(method, str) and isinstance(payload, str)):
            return await self._perform_bare(**arguments)
        timeout = int(min(seconds * 1000, 2**31 - 1))
        deadline = now() + timeout
        while peer := self._linked(arguments["destination_identity"]):
            request = models.RpcRequest(
                id=f"{LINK_CALL_PREFIX}{uuid.uuid4()}",
                method=method,
                payload=payload,
                response_timeout_ms=timeout,
            )
            if (response := await self._call(peer, request, deadline)) is not None:
                return response
        rest = max(1, deadline - now()) / 1000
        return await self._perform_bare(**{**arguments, "response_timeout": rest})

    async def _call(
        self, peer: LinkedPage, request: models.RpcRequest, deadline: float
    ) -> str | None:
        """Sends a request over the link. Yields no outcome if it was never written and a new page
        has taken the identity, in which case the caller retries.
        """
        timeout = str(request.response_timeout_ms)
        attributes = {_ID: request.id, _METHOD: request.method, _TIMEOUT: timeout, _VERSION: "2"}
        packet = _as_stream(peer, _REQUEST_TOPIC, attributes, request.payload)
        message = Message(packet, is_directed=True)
        if len(message.packet) > MAX_MESSAGE:
            raise rpc_error("REQUEST_PAYLOAD_TOO_LARGE")
        message.deadline = deadline
        call = self._calls[request.id] = _Call(peer)
        if peer.link.is_suspended and peer.identity in self._room.remote_participants:
            call.suspended_quiet_since = peer.link.quiet_since
        peer.calls_end_at = max(peer.calls_end_at, deadline)
        self._send_in_turn(peer, message)
        timer = after(deadline - now(), call.time_out)
        try:
            return await call.result
        except asyncio.CancelledError:
            # Tell the page, where the request may be waiting for its method to be registered.
            self._send_in_turn(peer, Message(packets.trailer(request.id, "cancelled")))
            raise
        finally:
            message.deadline = -inf
            timer.cancel()
            del self._calls[request.id]

    def _send_in_turn(self, peer: LinkedPage, message: Message) -> None:
        self._outbox.in_turn([peer], None, lambda _: peer.send(message))

    async def _answer(
        self, peer: LinkedPage, call: rtc.RpcInvocationData, deadline: float, cancel_id: str
    ) -> None:
        outcome: str | rtc.RpcError
        try:
            if call.method not in self._methods:
                await self._await_method(_WaitingRequest(peer, cancel_id, call.method), deadline)
            chain: Callable[[rtc.RpcInvocationData], Awaitable[str | None]] = self._invoke
            for layer in reversed(self._interceptors):
                chain = partial(_intercept, layer.intercept_incoming, chain)
            outcome = await chain(call) or ""
            if len(outcome.encode()) + len(call.request_id) >= MAX_MESSAGE - 64:
                outcome = rpc_error("RESPONSE_PAYLOAD_TOO_LARGE")
        except rtc.RpcError as error:
            outcome = error
        except asyncio.CancelledError:
            outcome = rpc_error(
                call.cancel_reason.name if call.cancel_reason else "APPLICATION_ERROR"
            )
        except Exception:
            # Log exactly as the SDK does, since an app's alerts may match this text.
            logging.getLogger("livekit").exception(
                f"Uncaught error returned by RPC handler for {call.method}. "
                "Returning APPLICATION_ERROR instead. "
            )
            outcome = rpc_error("APPLICATION_ERROR")
        self._respond(peer, call.request_id, outcome)

    async def _await_method(self, call: _WaitingRequest, deadline: float) -> None:
        """Waits for the method to be registered. Raises on a timeout, cancel or link end."""
        start_up = call.peer.started_at + _START_UP_TIME - now()
        wait = min(_METHOD_WAIT, start_up, (deadline - now()) / 2)
        timer = after(wait, lambda: call.end(True))
        self._early.add(call)
        try:
            if not await call.may_start:
                raise rpc_error("RESPONSE_TIMEOUT")
        finally:
            timer.cancel()
            self._early.remove(call)
        if call.method not in self._methods:
            raise rpc_error("UNSUPPORTED_METHOD")

    async def _invoke(self, call: rtc.RpcInvocationData) -> str | None:
        if call.method not in self._methods:
            raise rpc_error("UNSUPPORTED_METHOD")
        result = self._methods[call.method](call)
        response: str | None = await result if inspect.isawaitable(result) else result
        return response

    def _respond(self, peer: LinkedPage, request_id: str, outcome: str | rtc.RpcError) -> None:
        if isinstance(outcome, str):
            packet = _as_stream(peer, _RESPONSE_TOPIC, {_ID: request_id}, outcome)
        else:
            error = models.RpcError(code=outcome.code, message=outcome.message, data=outcome.data)
            response = models.RpcResponse(request_id=request_id, error=error)
            packet = packets.encode(rpc_response=response)
        self._send_in_turn(peer, Message(packet, is_directed=True))


def _as_stream(peer: LinkedPage, topic: str, attributes: dict[str, str], payload: str) -> bytes:
    """Encodes a request or response as the SDK does: as a text stream, here of one packet."""
    content, timestamp = payload.encode(), int(time.time() * 1000)
    info = rtc.TextStreamInfo(attributes[_ID], "text/plain", topic, timestamp, 0, attributes, [])
    return packets.inline(packets.to_header(info, len(content)), content, peer.can_inflate)


def _intercept(layer: Callable[[Any, Any], Any], rest: object, call: object) -> Any:
    return layer(call, rest)


def _cancel(task: asyncio.Future[None], call: rtc.RpcInvocationData, reason: str) -> None:
    call.cancel_reason = rtc.RpcError.ErrorCode[reason]
    task.cancel()
