import json
from pathlib import Path

import pytest

from livekit_reliable._frame import Frame, read_frame, write_frame, write_greeting
from livekit_reliable._link import Link, Message

VECTORS = json.loads((Path(__file__).parents[2] / "src/test/agent/vectors.json").read_text())


def to_frame(fields, decode):
    ranges = {name: tuple(fields.get(name, ())) for name in ("waiting", "holes")}
    return Frame(**{"link": 7, **fields, **ranges, "piece": decode(fields.get("piece", ""))})


@pytest.mark.parametrize("vector", VECTORS["frames"])
def test_frames(vector):
    frame = to_frame(vector["frame"], bytes.fromhex)
    assert write_frame(frame).hex() == vector["bytes"]
    assert read_frame(bytes.fromhex(vector["bytes"])) == frame


def test_unknown_fields_are_skipped():
    vector = VECTORS["unknownFields"]
    assert read_frame(bytes.fromhex(vector["bytes"])) == Frame(**vector["frame"])


@pytest.mark.parametrize("title", VECTORS["malformed"])
def test_malformed_frames(title):
    with pytest.raises(ValueError):
        read_frame(bytes.fromhex(VECTORS["malformed"][title]))


def test_greeting():
    vector = VECTORS["greeting"]
    assert write_greeting(vector["offer"], vector["current"]) == vector["method"]


@pytest.mark.parametrize("title", VECTORS["conversations"])
def test_conversations(title):
    outcomes = []
    link = Link(
        7, 20, 0, lambda sent, outcome: outcomes.append(f"{sent.packet.decode()} {outcome}")
    )
    for step in VECTORS["conversations"][title]:
        at, message, others = step["at"], None, step.get("as", {})
        if "send" in step:
            link.send(Message(step["send"].encode(), deadline=step.get("deadline"), **others), at)
        elif "expecting" in step:
            link.is_expecting = step["expecting"]
        elif "hold" in step:
            link.hold(step["hold"])
        elif "refuse" in step:
            link.settle(step["refuse"], False, at)
        elif "suspend" in step:
            link.suspend(at)
        elif "throws" in step:
            with pytest.raises(ValueError):
                link.handle(to_frame(step["hear"], str.encode), at)
        elif "hear" in step:
            message = link.handle(to_frame(step["hear"], str.encode), at)
        assert (message and message.packet.decode()) == step.get("delivers")
        assert not message or others.items() <= message._asdict().items()
        assert outcomes == step.get("outcomes", [])
        outcomes.clear()
        assert link.is_caught_up == step.get("caughtUp", link.is_caught_up)
        for fields in step.get("writes", ()):
            assert link.poll(at) == to_frame(fields, str.encode)
        assert link.poll(at) is None
        assert link.end == step.get("end")
