"""The twin of ./App.mjs and ./agent.mjs. Steps come with the names that they have in Node."""

import asyncio
import base64
import dataclasses
import inspect
import json
import logging
import os
import re
import sys
import time
from hashlib import sha1
from pathlib import Path

from livekit import rtc

SHORT = 200
PATIENCE = 10

tasks = set()


def spawn(work):
    tasks.add(task := asyncio.ensure_future(work))
    task.add_done_callback(tasks.discard)
    return task


def report(event, text=None, sender=None):
    print(json.dumps({"event": event, "text": text, "from": sender}), flush=True)


class Printer(logging.Handler):
    """Leaves out tracebacks, which name the files that a call went through."""

    def emit(self, record):
        error = repr(record.exc_info[1]) if record.exc_info else ""
        print(record.levelname, record.getMessage(), error, flush=True)


def summarize(chunks):
    whole = b"".join(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    if len(whole) > SHORT:
        return f"{len(whole)} bytes, hash {sha1(whole).hexdigest()}"
    return [chunk if isinstance(chunk, str) else repr(chunk) for chunk in chunks]


def describe_error(error):
    details = {name: getattr(error, name, None) for name in ("code", "data")}
    return {"type": type(error).__name__, "message": str(error), **details}


def describe_value(value):
    if isinstance(value, str):
        return summarize([value])
    if not dataclasses.is_dataclass(value):
        return "a function" if callable(value) else value
    fields = {**vars(value), "type": type(value).__name__}
    fields["attributes"] = value.attributes and dict(value.attributes)
    if abs(value.timestamp / 1000 - time.time()) < 60:
        fields["timestamp"] = "recent"
    return json.loads(json.dumps(fields, default=list))


def snake(name):
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def new_notes():
    return {"results": [], "heard": [], "intercepted": [], "told": []}


class Interceptor(getattr(rtc, "RpcInterceptor", object)):
    def __init__(self, app):
        self.app = app

    async def intercept(self, way, call, proceed):
        note = {"way": way, "method": call.method, "content": summarize([call.payload])}
        self.app.notes["intercepted"].append(note)
        if call.payload == "change me":
            call = dataclasses.replace(call, payload=f"changed {way}")
        try:
            return await proceed(call)
        except Exception as error:
            note["error"] = describe_error(error)
            raise

    async def intercept_outgoing(self, call, proceed):
        return await self.intercept("out", call, proceed)

    async def intercept_incoming(self, call, proceed):
        return await self.intercept("in", call, proceed)


class App:
    def __init__(self, room, folder):
        self.room, self.folder, self.writer = room, Path(folder), None
        self.notes, self.ends = new_notes(), set()
        room.on("data_received", self.on_data)
        room.on("sip_dtmf_received", self.on_dtmf)
        room.register_text_stream_handler("end", lambda reader, _: spawn(self.read_end(reader)))
        for topic in ("", "talk", "lk.chat"):
            room.register_text_stream_handler(topic, lambda *stream: self.begin("text", *stream))
            room.register_byte_stream_handler(topic, lambda *stream: self.begin("bytes", *stream))

    def serve(self):
        me = self.room.local_participant
        for method in ("echo", "repeat", "nothing", "refuse", "crash"):
            me.register_rpc_method(method, self.answerer(method))
        if hasattr(me, "add_rpc_interceptor"):
            me.add_rpc_interceptor(Interceptor(self))

    def answerer(self, method):
        async def answer(call):
            content, fields = summarize([call.payload]), sorted(vars(call))
            self.hear("call", call.caller_identity, method=method, content=content, fields=fields)
            if method == "refuse":
                raise rtc.RpcError(2001, "Refused", "the reason")
            if method == "crash":
                raise ValueError("a secret of the callee")
            if method == "repeat":
                return "x" * int(call.payload)
            return call.payload if method == "echo" else None

        return answer

    def hear(self, what, sender, **details):
        self.notes["heard"].append(note := {"what": what, "from": sender, **details})
        return note

    def on_data(self, packet):
        if packet.topic == "end":
            return self.ends.add(f"data {packet.data.decode()}")
        sender = packet.participant and packet.participant.identity
        self.hear(
            "data", sender, kind=packet.kind, topic=packet.topic, content=summarize([packet.data])
        )

    def on_dtmf(self, dtmf):
        sender = dtmf.participant and dtmf.participant.identity
        self.hear("dtmf", sender, code=dtmf.code, digit=dtmf.digit)

    def on_delivery_failed(self, failure):
        self.notes["told"].append({"identity": failure.identity, "reason": failure.reason})

    async def read_end(self, reader):
        self.ends.add(f"text {await reader.read_all()}")

    def begin(self, what, reader, identity):
        note = self.hear(what, identity, info=describe_value(reader.info), isOpen=True)
        spawn(self.read(reader, note))

    async def read(self, reader, note):
        try:
            note["content"] = summarize([chunk async for chunk in reader])
            note["lastAttributes"] = reader.info.attributes
        except Exception as error:
            note["error"] = describe_error(error)
        del note["isOpen"]

    def revive(self, value):
        if "handler" in value:
            return lambda *_: None
        if "base64" not in value:
            return value
        content = base64.b64decode(value["base64"])
        if "file" not in value:
            return content
        (path := self.folder / value["file"]).write_bytes(content)
        return str(path)

    async def play(self, steps):
        outcomes = []
        for step in json.loads(steps, object_hook=self.revive):
            outcomes.append(outcome := spawn(self.take(**step)))
            if step.get("how") == "cancelled":
                await asyncio.sleep(0)
                outcome.cancel()
            if step.get("how") != "unawaited":
                await outcome
        self.notes["results"] += await asyncio.gather(*outcomes)

    async def take(self, on, method, args, how=None):
        target = {"me": self.room.local_participant, "room": self.room, "writer": self.writer}[on]
        name = "aclose" if method == "close" else snake(method)
        given = args.pop() if args and isinstance(args[-1], dict) else {}
        options = {snake(key): value for key, value in given.items()}
        if "response_timeout" in options:
            options["response_timeout"] /= 1000
        try:
            if how == "unwrapped":
                value = getattr(rtc.LocalParticipant, name)(target, *args, **options)
            else:
                value = getattr(target, name)(*args, **options)
            if inspect.isawaitable(value):
                value = await value
        except (Exception, asyncio.CancelledError) as error:
            return {"method": method, "error": describe_error(error)}
        if not hasattr(value, "write"):
            return {"method": method, "value": describe_value(value)}
        self.writer = value
        kind = rtc.TextStreamWriter if method == "streamText" else rtc.ByteStreamWriter
        is_sdks = isinstance(value, kind)
        return {"method": method, "isSdkWriter": is_sdks, "value": describe_value(value.info)}

    async def end(self, mark):
        await self.room.local_participant.send_text(mark, topic="end")
        await self.room.local_participant.publish_data(mark, topic="end")

    async def settle(self, marks, count):
        wanted = {f"{way} {mark}" for mark in marks for way in ("text", "data")}
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            heard = self.notes["heard"]
            is_reading = any("isOpen" in note for note in heard)
            if wanted <= self.ends and len(heard) >= count and not is_reading:
                return True
            await asyncio.sleep(0.005)
        return False

    async def listed(self):
        return list(self.room.remote_participants)

    async def told(self):
        return self.notes["told"]

    async def report(self):
        notes, self.notes = self.notes, new_notes()
        return notes

    async def run(self, command_id, name, argument):
        try:
            text = json.dumps({"value": await getattr(self, name)(**json.loads(argument))})
        except Exception as error:
            text = json.dumps({"error": repr(error)})
        report("done", text, command_id)


async def main(settings, url, token):
    sys.stderr = sys.stdout
    logging.basicConfig(level=logging.WARNING, handlers=[Printer()])
    room = rtc.Room()
    if settings.get("hasCompanion"):
        from livekit_reliable import reliable

        reliable(room, on_delivery_failed=lambda failure: app.on_delivery_failed(failure))
    app = App(room, settings["folder"])
    key = settings.get("key")
    keys = key and rtc.KeyProviderOptions(shared_key=key.encode())
    encryption = key and rtc.E2EEOptions(key_provider_options=keys)
    await room.connect(url, token, rtc.RoomOptions(encryption=encryption))
    app.serve()

    report("connected")
    while line := await asyncio.to_thread(sys.stdin.readline):
        spawn(app.run(*line.split(" ", 2)))
    await room.disconnect()
    os._exit(0)


asyncio.run(main(json.loads(sys.argv[1]), *sys.argv[2:]))
