"""The twin of ./puppet.mjs."""

import asyncio
import json
import os
import sys
import time
from hashlib import sha1

from livekit import rtc

from livekit_reliable import reliable

tasks = set()


def spawn(work):
    tasks.add(task := asyncio.ensure_future(work))
    task.add_done_callback(tasks.discard)
    return task


def report(event, text=None, sender=None):
    print(json.dumps({"event": event, "text": text, "from": sender}), flush=True)


def on_delivery_failed(failure):
    report("failed", failure.reason, failure.identity)


async def read(reader, identity):
    chunks = [chunk.encode() if isinstance(chunk, str) else chunk async for chunk in reader]
    report("stream", sha1(b"".join(chunks)).hexdigest(), identity)


def on_chat(reader, identity):
    report("begun", reader.info.attributes.get("n"), identity)
    spawn(read(reader, identity))


def on_data(packet):
    report(
        "begun",
        packet.data.decode(),
        packet.participant and packet.participant.identity,
    )


async def echo(call):
    report("begun", call.payload[:10], call.caller_identity)
    return call.payload


class Commands:
    def __init__(self, room):
        self.room, self.me = room, room.local_participant

    async def tick(self, interval, callees=()):
        writer = await self.me.stream_text(topic="long")
        sends, n, self.is_ticking = [], 0, True
        while self.is_ticking:
            text = f"{n}"
            sends.append(spawn(writer.write(f"{n},")))
            if n % 3 == 0:
                sends.append(spawn(self.me.publish_data(text)))
            elif n % 3 == 1 or not callees:
                sends.append(
                    spawn(self.me.send_text(text, topic="lk.chat", attributes={"n": text}))
                )
            else:
                sends += [spawn(self.call(to, text)) for to in callees]
            n += 1
            await asyncio.sleep(interval / 1000)
        await asyncio.gather(*sends)
        await writer.aclose()
        return n

    async def stop(self):
        self.is_ticking = False

    async def data(self, text, to=()):
        await self.me.publish_data(text, destination_identities=to)

    async def call(self, to, payload):
        return await self.me.perform_rpc(
            destination_identity=to, method="echo", payload=payload, response_timeout=60
        )

    async def file(self, path, to=None):
        await self.me.send_file(path, topic="file", destination_identities=to)

    async def bytes(self, texts):
        await self.me.send_bytes("".join(texts).encode(), topic="file", name="bytes")

    async def speak(self, words, interval, senderIdentity=None):
        writer = await self.me.stream_text(topic="lk.transcription", sender_identity=senderIdentity)
        before = time.process_time()
        for _ in range(words):
            await writer.write(f"{time.time() * 1000:.2f} ")
            await asyncio.sleep(interval / 1000)
        spent = time.process_time() - before
        await writer.aclose()
        return spent * 1000

    async def publish(self):
        track = rtc.LocalAudioTrack.create_audio_track("voice", rtc.AudioSource(24_000, 1))
        await self.me.publish_track(track)

    async def hangUp(self):
        await self.room.disconnect()

    async def slipAway(self):
        await rtc.Room.disconnect(self.room)

    async def rejoin(self):
        await self.room.simulate_scenario(rtc.SimulateScenarioKind.SIMULATE_FULL_RECONNECT)

    async def run(self, command_id, name, argument):
        try:
            outcome = {"value": await getattr(self, name)(**json.loads(argument))}
        except Exception as error:
            outcome = {"error": repr(error)}
        report("done", json.dumps(outcome), command_id)


async def main(settings, url, token):
    key, companion = settings.get("key"), settings.get("companion", "before")
    room = rtc.Room()
    if companion == "before":
        reliable(room, on_delivery_failed=on_delivery_failed)
    room.on("data_received", on_data)
    room.on(
        "participant_connected",
        lambda participant: report("listed", participant.identity),
    )
    room.on("reconnected", lambda: report("reconnected"))
    room.register_text_stream_handler("lk.chat", on_chat)
    room.register_byte_stream_handler("file", lambda *stream: spawn(read(*stream)))
    keys = key and rtc.KeyProviderOptions(shared_key=key.encode())
    encryption = key and rtc.E2EEOptions(key_provider_options=keys)
    await room.connect(url, token, rtc.RoomOptions(encryption=encryption))
    room.local_participant.register_rpc_method("echo", echo)
    if companion == "after":
        reliable(room, on_delivery_failed=on_delivery_failed)
        reliable(room)

    commands = Commands(room)
    report("connected")
    while line := await asyncio.to_thread(sys.stdin.readline):
        spawn(commands.run(*line.split(" ", 2)))
    await room.disconnect()
    os._exit(0)


asyncio.run(main(json.loads(sys.argv[1]), *sys.argv[2:]))
