"""The twin of ./worker.mjs."""

import asyncio
import math
import re
from array import array
from pathlib import Path

from livekit import rtc
from livekit.agents import (
    Agent,
    AgentServer,
    AgentSession,
    cli,
    function_tool,
    llm,
    room_io,
    stt,
    tts,
)

from livekit_reliable import reliable

RATE = 24_000
WORD_SAMPLES = RATE // 4
STORY = " ".join(f"w{i}" for i in range(24))
MANUAL = (Path(__file__).parents[5] / "docs/agents.md").read_text()
ASKS_AGAIN = re.search(r"```python\n([^`]*missed_speech[^`]*)", MANUAL)[1]


class Model(llm.LLM):
    chat = None


class Voice(tts.TTS):
    synthesize = None


class Ear(stt.STT):
    _recognize_impl = None


class Scripted(Agent):
    def __init__(self, room):
        super().__init__(instructions="")
        self.room, self.heard, self.answered = room, asyncio.Queue(), set()

    async def llm_node(self, chat_ctx, tools, model_settings):
        last = [item for item in chat_ctx.messages() if item.role == "user"][-1]
        # A typed line may come before or after the tool's output, so their order tells nothing.
        if last.id in self.answered:
            outputs = [item for item in chat_ctx.items if item.type == "function_call_output"]
            yield f"The page says {outputs[-1].output}"
            return
        self.answered.add(last.id)
        line = last.text_content
        yield STORY if line == "story" else f"You typed {line}"
        if line == "story":
            call = llm.FunctionToolCall(name="ask", arguments="{}", call_id=last.id)
            yield llm.ChatChunk(id=last.id, delta=llm.ChoiceDelta(tool_calls=[call]))

    async def tts_node(self, text, model_settings):
        tone = array("h", (int(8000 * math.sin(i / 10)) for i in range(WORD_SAMPLES))).tobytes()
        async for words in text:
            for _ in words.split():
                yield rtc.AudioFrame(tone, RATE, 1, WORD_SAMPLES)

    async def stt_node(self, audio, model_settings):
        while True:
            words = stt.SpeechData(language="en", text=await self.heard.get())
            yield stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[words])

    @function_tool
    async def ask(self):
        """Asks the page"""
        await asyncio.sleep(2)
        self.heard.put_nowait("Spoken words")
        return await self.room.local_participant.perform_rpc(
            destination_identity="user", method="tool", payload="", response_timeout=90
        )


server = AgentServer(
    host="127.0.0.1",
    port=0,
    num_idle_processes=1,
    load_fnc=lambda: 0,
    initialize_process_timeout=120,
)


@server.rtc_session(agent_name="scripted")
async def entry(ctx):
    reliable(ctx.room)
    await ctx.connect()
    # Long enough for the page to link and to type.
    await asyncio.sleep(6)

    session = AgentSession(
        llm=Model(),
        tts=Voice(
            capabilities=tts.TTSCapabilities(streaming=True),
            sample_rate=RATE,
            num_channels=1,
        ),
        stt=Ear(capabilities=stt.STTCapabilities(streaming=True, interim_results=False)),
        vad=None,
        turn_handling={
            "turn_detection": "manual",
            "preemptive_generation": {"enabled": False},
        },
    )

    def typed(session, event):
        """By default a typed line cuts the story short."""
        session.generate_reply(user_input=event.text)
        if event.text.startswith("bye"):
            asyncio.get_running_loop().call_later(6, session.shutdown)

    exec(ASKS_AGAIN, {"reliable": reliable, "ctx": ctx, "session": session})
    session.on("close", lambda _: print("the session has closed", flush=True))

    options = room_io.RoomOptions(text_input=room_io.TextInputOptions(text_input_cb=typed))
    await session.start(Scripted(ctx.room), room=ctx.room, room_options=options)


if __name__ == "__main__":
    cli.run_app(server)
