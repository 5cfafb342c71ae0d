from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, Union

from livekit import rtc

from . import _packets as packets
from ._linked_page import LinkedPage
from ._outbox import Outbox
from ._outgoing_streams import LinkOnlyStream, NamedStream
from ._sdk import HAS_NATIVE_STREAMS, SdkCall, finish, remember, replace_method, spawn

# How many open streams are tracked, so that a link that begins later can repair them.
_MAX_WRITERS = 10_000

_Stream = Union[LinkOnlyStream, NamedStream]


class Writers:
    """Wraps the SDK's methods that open a stream. The app gets the SDK's own writer. If only links
    carry the stream, that writer is addressed to the agent itself, so the server drops its packets.
    It then serves to raise the SDK's errors for invalid writes.
    """

    def __init__(self, local: rtc.LocalParticipant, outbox: Outbox) -> None:
        self._local, self._outbox = local, outbox
        # The open streams, with their destinations.
        self._open: dict[_Stream, Any] = {}
        replace_method(local, "stream_text", lambda call: self._open_writer(call, "text", str))
        replace_method(local, "stream_bytes", lambda call: self._open_writer(call, "data", bytes))

    def join(self, peer: LinkedPage) -> None:
        """Lets a new link repair the open streams that the SDK is sending to its page."""
        for stream in self._open:
            self._join(stream, peer)

    def is_writing_to(self, peer: LinkedPage) -> bool:
        return any(stream.has(peer) for stream in self._open)

    def _join(self, stream: _Stream, peer: LinkedPage) -> None:
        is_addressed = peer in self._outbox.route(self._open[stream]).peers
        if isinstance(stream, NamedStream) and is_addressed and not stream.has(peer):
            stream.join(peer)

    def _open_writer(self, call: SdkCall, parameter: str, kind: type) -> Awaitable[Any]:
        own_identity, arguments = self._local.identity, call.arguments
        destinations = arguments.get("destination_identities")
        route = self._outbox.route(destinations)
        sender = arguments.get("sender_identity")
        on_behalf_of = None if sender == own_identity else sender
        # The Rust core is not told the size of a text stream.
        size = None if kind is str and HAS_NATIVE_STREAMS else arguments.get("total_size")

        def begin(writer: Any) -> Any:
            header = packets.to_header(writer.info, size, arguments.get("reply_to_id"))
            stream: _Stream
            if route.is_link_only:
                stream = LinkOnlyStream(route, header, on_behalf_of)
            else:
                stream = NamedStream(route)
                stream.name(header, on_behalf_of)
            remember(self._open, stream, _MAX_WRITERS, destinations)
            for peer in self._outbox.route(destinations).peers:
                self._join(stream, peer)
            self._wrap(writer, stream, parameter, kind)
            return writer

        to = {"destination_identities": [own_identity]} if route.is_link_only else {}
        return asyncio.shield(self._outbox.in_turn(route.peers, call.start(**to), begin))

    def _wrap(self, writer: Any, stream: _Stream, parameter: str, kind: type) -> None:
        in_order = asyncio.Lock()
        is_open = True

        def end(reason: str = "", attributes: dict[str, str] | None = None) -> None:
            nonlocal is_open
            if is_open:
                stream.close(reason, attributes)
            is_open = False
            self._open.pop(stream, None)

        async def write(call: SdkCall, chunk: Any) -> None:
            async with in_order:
                try:
                    if (
                        isinstance(stream, NamedStream)
                        or not isinstance(chunk, kind)
                        or not is_open
                    ):
                        await call.run()
                except ConnectionError as error:
                    # Part of the chunk may have been sent, so later byte offsets would be wrong.
                    end(str(error) or "a write has failed")
                    raise
                await stream.write(chunk.encode() if isinstance(chunk, str) else bytes(chunk))

        async def close(call: SdkCall) -> None:
            async with in_order:
                try:
                    await call.run()
                except ConnectionError:
                    end(**call.arguments)
                    raise
                end(**call.arguments)

        def run(step: Awaitable[None]) -> Awaitable[None]:
            task = spawn(step)
            for peer in filter(stream.has, self._outbox.route([]).peers):
                peer.track(task)
            return finish(task)

        replace_method(writer, "write", lambda call: run(write(call, call.arguments[parameter])))
        replace_method(writer, "aclose", lambda call: run(close(call)))
