from __future__ import annotations

import asyncio
import inspect
import uuid
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf
from typing import Any, Callable

from livekit import rtc

from . import _packets as packets
from ._failure import Reason
from ._frame import LINK_CALL_PREFIX
from ._link import MAX_MESSAGE, Message, MiB
from ._peer import Peer
from ._sdk import after, logger, now, registered_before, rpc_error, spawn

_REQUEST_TOPIC = "lk.rpc_request"
RPC_TOPICS = (_REQUEST_TOPIC, "lk.rpc_response")
# The SDK's own.
_DEFAULT_TIMEOUT = 15_000
# The payloads of one identity's running calls, of which there may be 10,000 small ones.
_MAX_LOAD = 64 * MiB
_MIN_COST = ceil(_MAX_LOAD / 10_000)


@dataclass
class _Call:
    peer: Peer
    result: asyncio.Future[str | None] = field(default_factory=asyncio.Future)
    is_acked: bool = False
    # Set if it was made to a page that is back, and may be another: when the old one was heard.
    in_doubt_since: float | None = None

    def settle(self, outcome: str | rtc.RpcError | None) -> None:
        if self.result.done():
            return
        if isinstance(outcome, rtc.RpcError):
            self.result.set_exception(outcome)
        else:
            self.result.set_result(outcome)

    def time_out(self) -> None:
        self.settle(rpc_error("RESPONSE_TIMEOUT" if self.is_acked else "CONNECTION_TIMEOUT"))


class Rpc:
    """RPC over links, with the methods and interceptors that the app gives its local participant.

    `linked` gives the link that a call goes over, and `turn` keeps it in order with other sends.
    `started` is called when a handler's task has been made, and has yet to run.
    """

    def __init__(
        self,
        room: rtc.Room,
        linked: Callable[[str], Peer | None],
        turn: asyncio.Lock,
        started: Callable[[], None],
    ) -> None:
        self._room, self._linked, self._turn, self._started = room, linked, turn, started
        self._methods: dict[str, Callable[..., Any]] = {}
        self._interceptors: list[rtc.RpcInterceptor] = []
        self._calls: dict[str, _Call] = {}
        self._running: dict[asyncio.Future[None], rtc.RpcInvocationData] = {}
        self._loads: dict[str, int] = {}

    def wrap(self, local: rtc.LocalParticipant) -> None:
        methods = self._methods = dict(registered_before(local, "_rpc_handlers"))
        layers = self._interceptors = list(registered_before(local, "_rpc_interceptors"))
        register, unregister = local.register_rpc_method, local.unregister_rpc_method
        add_layer, remove_layer = local.add_rpc_interceptor, local.remove_rpc_interceptor
        perform = local.perform_rpc

        def register_rpc_method(method_name: str, handler: Any = None) -> Any:
            if handler is None:
                return partial(register_rpc_method, method_name)
            methods[method_name] = handler
            return register(method_name, handler)

        def unregister_rpc_method(method: str) -> None:
            methods.pop(method, None)
            unregister(method)

        def add_rpc_interceptor(interceptor: rtc.RpcInterceptor) -> None:
            if all(layer is not interceptor for layer in layers):
                layers.append(interceptor)
            add_layer(interceptor)

        def remove_rpc_interceptor(interceptor: rtc.RpcInterceptor) -> None:
            layers[:] = [layer for layer in layers if layer is not interceptor]
            remove_layer(interceptor)

        async def last(call: rtc.RpcCallInfo) -> str:
            seconds = call.response_timeout
            timeout = _DEFAULT_TIMEOUT if seconds is None else ceil(min(seconds * 1000, 2**31 - 1))
            deadline = now() + timeout
            while peer := self._linked(call.destination_identity):
                if (response := await self._call(peer, call, timeout, deadline)) is not None:
                    return response
            return await perform(
                **{**vars(call), "response_timeout": max(1, deadline - now()) / 1000}
            )

        async def perform_rpc(*, destination_identity: str, **rest: Any) -> str:
            if not self._linked(destination_identity):
                return await perform(destination_identity=destination_identity, **rest)
            chain: Callable[[rtc.RpcCallInfo], Awaitable[str]] = last
            for layer in reversed(layers):
                chain = partial(_intercept, layer.intercept_outgoing, chain)
            return await chain(rtc.RpcCallInfo(destination_identity=destination_identity, **rest))

        for wrapper in (
            *(register_rpc_method, unregister_rpc_method, perform_rpc),
            *(add_rpc_interceptor, remove_rpc_interceptor),
        ):
            setattr(local, wrapper.__name__, wrapper)

    def serve(self, peer: Peer, request_id: str, method: str, payload: str, timeout: int) -> None:
        loads, identity = self._loads, peer.identity
        peer.send(Message(packets.rpc_ack(request_id)))
        if loads.get(identity, 0) >= _MAX_LOAD:
            refusal = packets.rpc_response(request_id, rpc_error("APPLICATION_ERROR"))
            return peer.send(Message(refusal))
        call = rtc.RpcInvocationData(request_id, identity, payload, timeout / 1000, method)
        task = spawn(self._answer(peer, call))
        timer = after(timeout, lambda: _cancel(task, call, "RESPONSE_TIMEOUT"))
        cost = max(_MIN_COST, len(request_id) + len(payload))
        self._running[task], loads[identity] = call, loads.get(identity, 0) + cost

        def finish(_: object) -> None:
            timer.cancel()
            del self._running[task]
            loads[identity] -= cost
            if not loads[identity]:
                del loads[identity]

        task.add_done_callback(finish)
        self._started()

    def streamed(self, peer: Peer, header: packets.Header, payload: str) -> None:
        """A request or a response that came as a text stream."""
        request_id = header.attributes.get("lk.rpc_request_id", "")
        if header.topic != _REQUEST_TOPIC:
            return self.answered(peer, request_id, payload)
        method = header.attributes.get("lk.rpc_request_method", "")
        timeout = header.attributes.get("lk.rpc_request_response_timeout_ms", _DEFAULT_TIMEOUT)
        self.serve(peer, request_id, method, payload, int(float(timeout)))

    def acked(self, peer: Peer, request_id: str) -> None:
        if (call := self._calls.get(request_id)) and call.peer is peer:
            call.is_acked = True

    def answered(self, peer: Peer, request_id: str, outcome: str | rtc.RpcError) -> None:
        if (call := self._calls.get(request_id)) and call.peer is peer:
            call.settle(outcome)

    def ended(self, peer: Peer, reason: Reason) -> None:
        for call in self._calls.values():
            if call.peer is peer:
                is_unsent = reason == "replaced" and call.in_doubt_since == peer.link.quiet_since
                call.settle(None if is_unsent else rpc_error("RECIPIENT_DISCONNECTED"))

    def cancel_handlers(self) -> None:
        """As in the SDK, a handler outlives its caller, but not the room."""
        for task, call in self._running.items():
            _cancel(task, call, "RECIPIENT_DISCONNECTED")

    async def _call(
        self, peer: Peer, info: rtc.RpcCallInfo, timeout: int, deadline: float
    ) -> str | None:
        """Gives nothing if the call never left, and is for whoever has taken this page's place."""
        request_id = f"{LINK_CALL_PREFIX}{uuid.uuid4()}"
        packet = packets.rpc_request(request_id, info.method, info.payload, timeout)
        if len(packet) > MAX_MESSAGE:
            raise rpc_error("REQUEST_PAYLOAD_TOO_LARGE")
        message = Message(packet, deadline=deadline)
        async with self._turn:
            if peer.link.end:
                return None
            call = self._calls[request_id] = _Call(peer)
            if peer.link.is_suspended and peer.identity in self._room.remote_participants:
                call.in_doubt_since = peer.link.quiet_since
            peer.calls_end_at = max(peer.calls_end_at, deadline)
            peer.send(message)
        timer = after(deadline - now(), call.time_out)
        try:
            return await call.result
        finally:
            # A caller that was cancelled has given up too.
            message.deadline = -inf
            timer.cancel()
            del self._calls[request_id]

    async def _answer(self, peer: Peer, call: rtc.RpcInvocationData) -> None:
        chain: Callable[[rtc.RpcInvocationData], Awaitable[str | None]] = self._invoke
        for layer in reversed(self._interceptors):
            chain = partial(_intercept, layer.intercept_incoming, chain)
        outcome: str | rtc.RpcError
        try:
            outcome = await chain(call) or ""
            if len(outcome.encode()) + len(call.request_id) >= MAX_MESSAGE - 64:
                outcome = rpc_error("RESPONSE_PAYLOAD_TOO_LARGE")
        except rtc.RpcError as error:
            outcome = error
        except asyncio.CancelledError:
            outcome = rpc_error("RESPONSE_TIMEOUT" if call.cancel_reason else "APPLICATION_ERROR")
        except Exception:
            logger.exception("the RPC handler for %s failed: APPLICATION_ERROR", call.method)
            outcome = rpc_error("APPLICATION_ERROR")
        peer.send(Message(packets.rpc_response(call.request_id, outcome)))

    async def _invoke(self, call: rtc.RpcInvocationData) -> str | None:
        if call.method not in self._methods:
            raise rpc_error("UNSUPPORTED_METHOD")
        result = self._methods[call.method](call)
        response: str | None = await result if inspect.isawaitable(result) else result
        return response


def _intercept(layer: Callable[[Any, Any], Any], rest: object, call: object) -> Any:
    return layer(call, rest)


def _cancel(task: asyncio.Future[None], call: rtc.RpcInvocationData, reason: str) -> None:
    call.cancel_reason = rtc.RpcError.ErrorCode[reason]
    task.cancel()
