import json
import struct
from math import inf
from pathlib import Path

import pytest

from livekit_reliable._presence import TICK, Beat, Presence, read_beat

VECTORS = json.loads((Path(__file__).parents[2] / "src/test/agent/presence.json").read_text())


def to_beat(fields):
    fields = {"link": 7, "pace": 520, "quietFor": inf, **fields}
    return Beat(*(fields[name] for name in ("link", "sentAt", "pace", "quietFor")))


def test_beats():
    for vector in VECTORS["beats"]:
        assert read_beat(bytes.fromhex(vector["bytes"])) == to_beat(vector["beat"])
    assert read_beat(bytes.fromhex(VECTORS["longer"])) == to_beat(VECTORS["beats"][0]["beat"])


@pytest.mark.parametrize("title", VECTORS["malformed"])
def test_malformed_beats(title):
    with pytest.raises((ValueError, struct.error)):
        read_beat(bytes.fromhex(VECTORS["malformed"][title]))


@pytest.mark.parametrize("title", VECTORS["cases"])
def test_the_rule(title):
    case, presence, seen, due = VECTORS["cases"][title], Presence("alice", 0), [], TICK
    for step in case["steps"]:
        at = step["at"]
        due = at if step.get("isStalled") else due
        while due <= at:
            seen.append((due, presence.tick(due)))
            due += TICK
        if "does" in step:
            seen.append((at, getattr(presence, step["does"])(at)))
        if "sentAt" in step:
            seen.append((at, presence.beat(to_beat(step), at)))
    assert case["changes"] == [
        {"at": at, "state": c.state, "seconds": c.seconds, "missedSpeech": c.missed_speech}
        for at, c in seen
        if c
    ]
