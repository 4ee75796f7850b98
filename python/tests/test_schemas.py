"""What the program prints is valid by `docs/schemas`, and has no field that they lack."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import jsonschema

ROOT = Path(__file__).resolve().parents[2]

# `@` stands for the folder of examples. `bench --pairs` needs a second host.
COMMANDS = [
    ("diagnose", "diagnose @/hung-job --explain"),
    ("diagnose", "diagnose @/start-up"),
    ("summary", "summary @/wrong-size.log"),
    ("startup", "startup @/start-up"),
    ("profile", "profile @/slow-rank --baseline @/slow-rank"),
    ("profile-method-mindspeed", "profile @/ascend --method mindspeed --tp 2 --cp 2 --pp 2 --dp 2"),
    ("report", "report @/hung-job"),
    ("health", "health @/pairs.txt"),
    ("probe", "probe --backend local --world-sizes 2 --cycles 1 --out probe"),
    ("replay", "replay @/hang.calls"),
    ("bench", "bench broadcast -b 8 -e 8"),
    ("simulate", "simulate --topology h100-node --collective all_reduce --sizes 1KiB --verify"),
    ("simulate-list", "simulate --list"),
    ("calibrate", "calibrate @/nccl-tests/1-node.txt -o cluster.yaml"),
    ("predict", "predict @/slow-rank --topology cluster.yaml"),
    ("plot", "plot cluster.yaml -o cluster.svg"),
]


def closed(schema: dict[str, Any]) -> dict[str, Any]:
    """Refuses the further fields that the stored schemas leave room for."""
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def validate(output: bytes, name: str) -> None:
    schema = json.loads((ROOT / f"docs/schemas/{name}.json").read_text(), object_hook=closed)
    jsonschema.validate(json.loads(output), schema)


def test_real_output_fits_its_schema(tmp_path: Path) -> None:
    for name, command in COMMANDS:
        words = [word.replace("@", str(ROOT / "examples")) for word in command.split()]
        done = subprocess.run([sys.executable, "-m", "ranklens", *words, "--json"], capture_output=True, cwd=tmp_path)
        assert done.stdout, (command, done.stderr)
        validate(done.stdout, name)


def test_the_event_of_a_failed_job_fits_its_schema(tmp_path: Path) -> None:
    job = [sys.executable, "-c", "raise KeyError('shard 40')"]
    subprocess.run([sys.executable, "-m", "ranklens", "run", "--dir", tmp_path / "evidence", "--", *job])
    (line,) = (tmp_path / "evidence/events.jsonl").read_bytes().splitlines()
    assert json.loads(line)["diagnosis"]["status"] == "fault"
    validate(line, "events")
