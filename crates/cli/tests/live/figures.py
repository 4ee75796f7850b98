"""Measures how soon `run` and `snapshot` speak, and what watching costs. Start it as `.ci/live figures`.

usage: figures.py PROGRAM
"""

import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from check import PATIENCE_S, end_started, events, prepare, run, start, torchrun, until, verdict

RUNS = 3
TRAINING = "--steps 600"


def delay(fault: str, kind: str) -> float:
    run([], torchrun(f"--fault {fault} --at 60"))
    until(lambda: Path("fault").exists() and [event for event in events(kind) if event["ranks"] == [1]])
    return float(events(kind)[-1]["time"] - Path("fault").stat().st_mtime)


def snapshot_time(fault: str, status: int) -> float:
    job = start(*torchrun(f"--fault {fault} {TRAINING}"))
    until(Path("fault").exists)
    began = time.monotonic()
    verdict(status, "snapshot", "--pid", str(job.pid))
    return time.monotonic() - began


def watcher_percent() -> float:
    threads = Path(f"/proc/{run([], torchrun(TRAINING)).pid}/task")

    def processor_ns() -> int:
        return sum(int(path.read_text().split()[0]) for path in threads.glob("*/schedstat"))

    # A job without a fault also makes this file, at its 20th step.
    until(Path("fault").exists)
    before = processor_ns()
    time.sleep(20)
    return (processor_ns() - before) / 20e9 * 100


def slowdown_percent() -> float:
    assert start(*torchrun(TRAINING)).wait(PATIENCE_S) == 0
    assert run([], torchrun(TRAINING)).wait(PATIENCE_S) == 0
    alone, watched = map(float, re.findall(r"trained in (\S+) s", Path("output").read_text()))
    return (watched / alone - 1) * 100


FIGURES: dict[str, tuple[Callable[[], float], str]] = {
    "`waiting`, for a rank that evaluates": (partial(delay, "evaluates", "waiting"), "s"),
    "`hang`, for a stopped rank": (partial(delay, "stops", "hang"), "s"),
    "`hang`, for calls that cannot match": (partial(delay, "mismatch", "hang"), "s"),
    "`hang`, for a blocked rank": (partial(delay, "blocks", "hang"), "s"),
    "A snapshot of a hung job": (partial(snapshot_time, "blocks", 1), "s"),
    "A snapshot of a healthy job": (partial(snapshot_time, "none", 0), "s"),
    "The watcher, while the job advances": (watcher_percent, "% of a core"),
    "Training under `run`, against training alone": (slowdown_percent, "% longer"),
}


def main() -> None:
    folder = prepare(sys.argv[1])
    print(f"| What | Median of {RUNS} | Range |\n|---|---|---|")
    for name, (measure, unit) in FIGURES.items():
        values = []
        for _ in range(RUNS):
            os.chdir(tempfile.mkdtemp(dir=folder))
            values.append(measure())
            end_started()
        print(
            f"| {name} | {statistics.median(values):.1f} {unit} | {min(values):.1f} to {max(values):.1f} |", flush=True
        )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
