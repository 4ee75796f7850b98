#!/usr/bin/env python3
"""Measures the speed figures of docs/figures.md, and prints them as rows of a table.

Each answer is checked. A yardstick takes turns with the program, so that their ratio holds on a
machine whose speed varies. Inputs are generated once, into target/benchmarks, and need 4 GB in all.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
INPUTS = ROOT / "target/benchmarks"

Check = Callable[[Any, int], bool]


def blames(output: Any, culprit: int) -> bool:
    return [finding["ranks"] for finding in output["findings"]] == [[culprit]]


def finds_straggler(output: Any, culprit: int) -> bool:
    return [straggler["rank"] for straggler in output["stragglers"]] == [culprit]


def has(field: str, value: object) -> Check:
    return lambda output, _: bool(output[field] == value)


def takes_us(expected: float) -> Check:
    return lambda output, _: bool(abs(output["results"][0]["time_us"] / expected - 1) < 1e-3)


def simulates(output: Any, _: int) -> bool:
    return len(output["results"]) > 0 and all(row["time_us"] >= row["bound_us"] > 0 for row in output["results"])


def predicts(output: Any, _: int) -> bool:
    return bool(output["operations"] > 0 and output["time_us"] > 0)


class Benchmark(NamedTuple):
    """In the commands, {input} is the generated folder, and {here} that of this file."""

    generate: str
    command: str
    check: Check
    yardstick: str = ""


GREP = "grep -c opCount {input}/job.log"
UNPICKLE = 'python3 -c \'import glob, pickle\nfor f in glob.glob("{input}/*"): pickle.loads(open(f, "rb").read())\''
GUNZIP = "gzip -tr {input}"
DIAGNOSE = "diagnose {input}"
REPORT = "report {input} -o {input}.html"
LARGE_RING = "simulate --topology {here}/ring-1024.yaml --collective all_reduce --algorithm ring --sizes 64MiB"
HIERARCHY = "simulate --collective all_reduce --algorithm hierarchical --sizes 1GiB --topology {here}/"
CLUSTER = "simulate --topology h100-cluster --ranks 2048 --collective all_reduce --sizes "
REPLAYED = "healthy --dp 16 --pp 4 --layers 8 --steps 26"

BENCHMARKS = {
    "log": Benchmark("calls --dp 8 --pp 2 --layers 16 --steps 600", DIAGNOSE, blames, GREP),
    "log-small": Benchmark("calls --dp 8 --pp 2 --layers 16 --steps 60", DIAGNOSE, blames, GREP),
    "log-wide": Benchmark("calls --dp 80 --pp 2 --layers 16 --steps 60", DIAGNOSE, blames, GREP),
    "chatter": Benchmark("time-outs --dp 16 --steps 32000", DIAGNOSE, blames, "grep -c iteration {input}/job.log"),
    "stall-10k": Benchmark("time-outs --dp 1250 --steps 0", DIAGNOSE, blames),
    "stall-100k": Benchmark("time-outs --dp 12500 --steps 0", DIAGNOSE, blames),
    "missing-10k": Benchmark("missing --dp 1250", DIAGNOSE, blames),
    "missing-100k": Benchmark("missing --dp 12500", DIAGNOSE, blames),
    "dumps": Benchmark("dumps --dp 64 --steps 200", DIAGNOSE, blames, UNPICKLE),
    "dumps-4096": Benchmark("dumps --dp 512 --steps 200", DIAGNOSE, blames),
    "traces": Benchmark("traces --tp 2 --dp 4 --layers 32 --steps 160", "profile {input}", finds_straggler, GUNZIP),
    "traces-4096": Benchmark("traces --dp 512 --steps 2", "profile {input}", finds_straggler),
    "report-dumps": Benchmark("dumps --dp 512 --steps 6", REPORT, has("status", "fault")),
    "report-traces": Benchmark("traces --dp 512 --steps 2", REPORT, has("perfetto", None)),
    "replay-dry": Benchmark(REPLAYED, "replay {input} --dry-run", has("skipped", 0)),
    "replay": Benchmark(REPLAYED, "replay {input}", has("wrong", 0)),
    "predict": Benchmark(
        "healthy --dp 8 --pp 2 --layers 16 --steps 240", "predict {input} --topology h100-cluster", predicts
    ),
    # Each of 2 x 1,023 steps takes the latency, and the time of 64 KiB at 50 GB/s.
    "ring": Benchmark("", LARGE_RING, takes_us(2 * 1023 * (0.5 + 65536 / 50e3))),
    # A link that is listed, though no different, keeps a few ranks from standing for all.
    "ring-every-rank": Benchmark("", LARGE_RING + " --set 'links=[{{between: [0, 1], down: false}}]'", simulates),
    "study": Benchmark("", "simulate --config {here}/../examples/six-chips/study.yaml --out {input}", simulates),
    "fat-tree": Benchmark("", HIERARCHY + "fat-tree-65536.yaml", simulates),
    "torus": Benchmark("", HIERARCHY + "torus-65536.yaml", simulates),
    "torus-gateway": Benchmark("", HIERARCHY + "torus-65536.yaml --set levels.0.gateway=last", simulates),
    "cluster": Benchmark("", CLUSTER + "1GiB", simulates),
    "cluster-sweep": Benchmark("", CLUSTER + ",".join(str(8 << power) for power in range(30)), simulates),
}


class Run(NamedTuple):
    wall_seconds: float
    processor_seconds: float
    megabytes: float


def run(command: list[str], output: str = "answer.json") -> Run:
    start = time.perf_counter()
    with (
        (INPUTS / output).open("wb") as file,
        subprocess.Popen(command, stdout=file, env={**os.environ, "LC_ALL": "C"}) as process,
    ):
        usage = os.wait4(process.pid, 0)[2]
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def generated(words: list[str]) -> tuple[Path, int]:
    """The folder of an input, and its culprit, whose file is written last and so marks the folder as whole."""
    if not words:
        return INPUTS / "output", 0
    name = "-".join(word.lstrip("-") for word in words)
    folder, culprit = INPUTS / name, INPUTS / f"{name}.culprit"
    if not culprit.exists():
        generator = [sys.executable, str(ROOT / "benchmarks/generate.py")]
        culprit.write_bytes(subprocess.check_output([*generator, words[0], str(folder), *words[1:]]))
    return folder, int(culprit.read_text())


def measure(program: str, name: str, runs: int, is_small: bool) -> str | None:
    """The cells of a row, or nothing if the answer is wrong."""
    benchmark = BENCHMARKS[name]
    words = benchmark.generate.split()
    folder, culprit = generated([words[0], "--dp", "4"] if words and is_small else words)
    command, yardstick = (
        [word.format(input=folder, here=ROOT / "benchmarks") for word in shlex.split(line)]
        for line in (benchmark.command, benchmark.yardstick)
    )
    command = [program, *command, "--json"]
    # The first run fills the page cache.
    run(command)
    own, ratios = [], []
    for _ in range(runs):
        own.append(run(command))
        if yardstick:
            ratios.append(own[-1].wall_seconds / run(yardstick, "yardstick.txt").wall_seconds)
    answer = (INPUTS / "answer.json").read_bytes()
    if not answer or not benchmark.check(json.loads(answer), culprit):
        return None
    cells = [
        f"{statistics.median(one.wall_seconds for one in own):.2f} s",
        f"{statistics.median(one.processor_seconds for one in own):.2f} s",
        f"{max(one.megabytes for one in own):.0f} MB",
        f"{statistics.median(ratios):.2f} x {yardstick[0]}" if ratios else "",
    ]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--program", default=str(ROOT / "target/release/ranklens"))
    parser.add_argument("--runs", type=int, default=5, help="how many runs each median is of")
    parser.add_argument("--small", action="store_true", help="use jobs of 32 ranks, to check that the benchmarks work")
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    if not os.access(args.program, os.X_OK):
        parser.error(f"{args.program} is not built; run `cargo build --release`")
    print("| Benchmark | Wall time | Processor time | Memory | Against the yardstick |\n|---|---|---|---|---|")
    INPUTS.mkdir(parents=True, exist_ok=True)
    is_any_wrong = False
    for name in args.names or BENCHMARKS:
        # A child's peak memory starts at its parent's, so a large answer must not stay in this process.
        with ProcessPoolExecutor(1) as fresh:
            cells = fresh.submit(measure, args.program, name, max(args.runs, 1), args.small).result()
        is_any_wrong |= cells is None
        print(f"| {name} | {cells or 'wrong answer'} |", flush=True)
    sys.exit(is_any_wrong)


if __name__ == "__main__":
    main()
