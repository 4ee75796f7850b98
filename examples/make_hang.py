#!/usr/bin/env python3
"""Run a small TP x DP x PP job on this machine's CPU with one planted fault, and diagnose it.

Needs PyTorch 2.9 or later and no GPU. The ranks talk over Gloo on the loopback interface.

    python examples/make_hang.py hang/ --fault skip --culprit 2
"""

import argparse
import os
import shutil
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

FAULTS = ["none", "stall", "skip", "size", "dtype", "op", "order", "raise", "kill"]
PLACES = ["forward", "gradients", "metrics"]
STEPS = 6


class Trainer:
    """One rank of the job."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.rank: int = args.rank
        self.stage_size: int = args.tp * args.dp
        self.tp = self.new_groups("tp", 1, args.tp)
        self.dp = self.new_groups("dp", args.tp, args.dp)
        self.step = 0

    def new_groups(self, name: str, stride: int, size: int) -> dist.ProcessGroup:
        """Every rank must create every group, and keeps the one that it is in."""
        firsts = [rank for rank in range(dist.get_world_size()) if rank // stride % size == 0]
        rosters = [list(range(first, first + stride * size, stride)) for first in firsts]
        group, _ = dist.new_subgroups_by_enumeration(rosters, timedelta(seconds=self.args.timeout), group_desc=name)
        return group

    def fault_at(self, place: str) -> str:
        is_here = (self.rank, self.step, place) == (self.args.culprit, self.args.step, self.args.place)
        return str(self.args.fault) if is_here else "none"

    def reduce(self, place: str, elements: int, group: dist.ProcessGroup | None) -> None:
        fault = self.fault_at(place)
        if fault == "stall":
            time.sleep(3 * self.args.timeout)
        elif fault == "raise":
            raise ValueError("a sample has no label")
        elif fault == "kill":
            os.kill(os.getpid(), 9)
        elif fault == "order":
            dist.all_reduce(torch.ones(2), group=self.tp if group is None else None)
        tensor = torch.ones(elements + 64 * (fault == "size"), dtype=torch.float64 if fault == "dtype" else None)
        if fault == "op":
            dist.broadcast(tensor, group=group, group_src=0)
        elif fault != "skip":
            dist.all_reduce(tensor, group=group)

    def forward(self) -> None:
        activations = torch.ones(32)
        if self.rank >= self.stage_size:
            dist.recv(activations, self.rank - self.stage_size)
        self.reduce("forward", 128, self.tp)
        if self.rank + self.stage_size < dist.get_world_size():
            dist.send(activations, self.rank + self.stage_size)

    def train(self) -> None:
        for self.step in range(STEPS):
            self.forward()
            self.reduce("gradients", 256, self.dp)
            self.reduce("metrics", 2, None)


def run_rank(args: argparse.Namespace, world_size: int) -> None:
    def dump() -> None:
        (args.out / f"trace_{args.rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())

    store = dist.FileStore(str(args.out / ".store"), world_size)
    dist.init_process_group("gloo", store=store, rank=args.rank, world_size=world_size, timeout=timedelta(seconds=120))
    trainer = Trainer(args)
    dist.barrier()
    set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    set_timeout(timedelta(seconds=args.timeout))
    # NCCL's watchdog dumps by itself when a collective times out. With Gloo the program must do it.
    watchdog = threading.Timer(args.timeout / 2, dump)
    watchdog.daemon = True
    watchdog.start()
    try:
        trainer.train()
    finally:
        if not watchdog.finished.is_set():
            watchdog.cancel()
            # Gloo marks a call as finished a moment after it returns.
            time.sleep(0.2)
            dump()


def launch(args: argparse.Namespace, world_size: int) -> None:
    args.out.mkdir(parents=True)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "TORCH_FR_BUFFER_SIZE": "2000", "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    ranks = []
    for rank in range(world_size):
        with open(args.out / f"rank_{rank}.stderr", "w") as log:
            command = [sys.executable, *sys.argv, "--rank", str(rank)]
            ranks.append(subprocess.Popen(command, env=environment, stderr=log))
    # A stalled rank would never end, so it is ended once the others have given up.
    for rank, process in enumerate(ranks):
        if (rank, "stall") != (args.culprit, args.fault):
            process.wait()
    for process in ranks:
        process.kill()
        process.wait()
    (args.out / ".store").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder for the dumps and the logs")
    for name, default in {"tp": 2, "dp": 2, "pp": 1, "culprit": 1, "step": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--fault", choices=FAULTS, default="stall")
    parser.add_argument("--place", choices=PLACES, default="forward", help="the call that goes wrong")
    parser.add_argument("--timeout", type=float, default=6, help="seconds that a collective may take")
    parser.add_argument("--ranklens", default="ranklens", help="the program")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    world_size = args.tp * args.dp * args.pp
    if args.rank is not None:
        run_rank(args, world_size)
        return
    if args.out.exists():
        parser.error(f"{args.out} exists; name a new folder")
    launch(args, world_size)
    if shutil.which(args.ranklens):
        subprocess.run([args.ranklens, "diagnose", args.out], check=False)
    else:
        print(f"Now run: ranklens diagnose {args.out}")


if __name__ == "__main__":
    main()
