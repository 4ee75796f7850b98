"""A small training job that knows nothing of ranklens, in which rank 1 can be made to misbehave.

Start it with torchrun, or with --spawn. It creates the file `fault` when the misbehaviour begins.
"""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

FAULTS = ["none", "blocks", "stops", "mismatch", "raises", "slow", "evaluates", "compiles", "all_pause", "all_kinds"]
WIDTH = 32


def fetch_shard() -> None:
    Path("fault").touch()
    threading.Event().wait()


class Shards:
    """With loader workers, these are read in a forked child."""

    def __init__(self, args: argparse.Namespace, rank: int) -> None:
        self.args, self.rank = args, rank

    def __len__(self) -> int:
        return int(self.args.steps)

    def __getitem__(self, step: int) -> Any:
        if self.rank == 1 and self.args.fault == "blocks" and step == self.args.at:
            fetch_shard()
        return torch.randn(8, WIDTH)


def evaluate(seconds: float, device: Any) -> None:
    deadline, weights = time.monotonic() + seconds, torch.randn(64, 64, device=device)
    while time.monotonic() < deadline:
        (weights @ weights).sum().item()


def compile_in_a_child(seconds: float) -> None:
    lightly = f"import time\nend = time.time() + {seconds}\nwhile time.time() < end: sum(range(10**6)); time.sleep(0.1)"
    subprocess.run([sys.executable, "-c", lightly], check=True)


def save_checkpoint(seconds: float) -> None:
    for _ in range(int(seconds * 2)):
        torch.save(torch.zeros(1 << 17), "checkpoint.pt")
        time.sleep(0.5)


def misbehave(fault: str, seconds: float, device: Any) -> None:
    Path("fault").touch()
    if fault == "stops":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif fault == "mismatch":
        dist.broadcast(torch.ones(3, device=device), 0)
    elif fault == "raises":
        raise KeyError("no such shard")
    elif fault == "evaluates":
        evaluate(seconds, device)
    elif fault == "compiles":
        compile_in_a_child(seconds)
    elif fault == "checkpoint":
        save_checkpoint(seconds)


def data_parallel(kind: str, device: Any) -> Callable[[Any], None]:
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)).to(device)
    if kind == "fsdp":
        from torch.distributed.fsdp import fully_shard

        mesh = dist.device_mesh.init_device_mesh(device.type, (dist.get_world_size(),))
        for module in (model[0], model[2], model):
            fully_shard(module, mesh=mesh)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(batch: Any) -> None:
        optimiser.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimiser.step()
        loss.item()

    return step


def pipeline(device: Any) -> Callable[[Any], None]:
    """Only sends and receives, which Gloo does not record."""
    rank, last, layer = dist.get_rank(), dist.get_world_size() - 1, nn.Linear(WIDTH, WIDTH).to(device)

    def step(batch: Any) -> None:
        if rank > 0:
            dist.recv(batch, rank - 1)
        output = layer(batch.requires_grad_())
        gradient = torch.ones_like(output)
        if rank < last:
            dist.send(output.detach(), rank + 1)
            dist.irecv(gradient, rank + 1).wait()
        output.backward(gradient)
        if rank > 0:
            dist.send(batch.grad, rank - 1)
        gradient.sum().item()

    return step


def train(spawned_rank: int | None, args: argparse.Namespace) -> None:
    rank = int(os.environ["RANK"]) if spawned_rank is None else spawned_rank
    device = torch.device("cpu")
    if args.backend == "nccl":
        # NCCL lets ranks share a GPU only if it takes them for different hosts.
        os.environ["NCCL_HOSTID"], device = f"host-{rank}", torch.device("cuda", 0)
        torch.cuda.set_device(device)
    dist.init_process_group(args.backend, rank=rank, world_size=args.spawn or int(os.environ["WORLD_SIZE"]))
    step = pipeline(device) if args.model == "pipeline" else data_parallel(args.model, device)
    loader = torch.utils.data.DataLoader(Shards(args, rank), batch_size=None, num_workers=args.workers)
    began, processor_s = time.monotonic(), time.process_time()
    for number, batch in enumerate(loader):
        fault = args.fault
        if fault == "all_kinds":
            fault = ["checkpoint", "all_pause", "compiles"][number // args.at % 3]
        if number == args.at or args.fault == "all_kinds" and number % args.at == 0:
            if fault == "all_pause":
                time.sleep(args.pause)
            elif rank == 1 and fault != "blocks":
                misbehave(fault, args.pause, device)
        time.sleep(args.step * (2.5 if fault == "slow" and rank == 1 else 1))
        step(batch.to(device))
    if rank == 0:
        print(f"trained in {time.monotonic() - began:.2f} s with {time.process_time() - processor_s:.2f} s of a core")
    # Python can abort if it exits while a thread of Gloo is still letting go of the last call.
    time.sleep(0.5)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["ddp", "fsdp", "pipeline"], default="ddp")
    parser.add_argument("--backend", choices=["gloo", "nccl"], default="gloo")
    parser.add_argument("--fault", choices=FAULTS, default="none", help="all_kinds: every harmless pause, in turn")
    parser.add_argument("--at", type=int, default=20, help="the step of the fault")
    parser.add_argument("--pause", type=float, default=40, help="seconds that a harmless pause lasts")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--step", type=float, default=0.04, help="seconds that each step sleeps")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--spawn", type=int, default=0, help="start this many ranks with mp.spawn")
    args = parser.parse_args()
    if args.spawn:
        torch.multiprocessing.spawn(train, (args,), nprocs=args.spawn)
    else:
        train(None, args)


if __name__ == "__main__":
    main()
