"""Checks of `run` and `snapshot` on real PyTorch jobs. Start it through .ci/live, which gives it namespaces of its own.

usage: check.py PROGRAM [CHECK...]
"""

import fcntl
import json
import os
import pty
import secrets
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
JOB = str(HERE / "job.py")
PATIENCE_S = 300
STOP = ["--hang-after", "8s", "--on-hang", "stop", "--grace", "0"]
STARTED: list[subprocess.Popen[bytes]] = []


def start(*command: str, **variables: str) -> subprocess.Popen[bytes]:
    with open("output", "a") as output:
        environment = {**os.environ, **variables}
        STARTED.append(
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)
        )
    return STARTED[-1]


def torchrun(job: str, *flags: str) -> list[str]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=3"]
    return [*launcher, *flags, JOB, *job.split()]


def run(flags: list[str], command: list[str], **variables: str) -> subprocess.Popen[bytes]:
    return start("ranklens", "run", "--dir", "evidence", *flags, "--", *command, **variables)


def until(happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not happened():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)


def events(kind: str, folder: str = "evidence") -> list[Any]:
    path = Path(folder, "events.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def ranks_pids() -> list[int]:
    until(lambda: list(Path("evidence/ranks").glob("*/look.json")))
    look = json.loads(next(Path("evidence/ranks").glob("*/look.json")).read_text())
    return [process["pid"] for process in look["processes"]]


def verdict(status: int, *command: str) -> Any:
    done = subprocess.run(["ranklens", *command, "--json"], capture_output=True, text=True)
    assert done.returncode == status, done
    return json.loads(done.stdout)


def names_rank_1(diagnosis: Any, site: str = "") -> None:
    [finding] = diagnosis["findings"]
    sites = [party["site"] or "" for party in finding["parties"] if party["role"] == "culprit"]
    assert finding["ranks"] == [1] and site in " ".join(sites), finding


def hangs(command: list[str], site: str = "") -> None:
    assert run(STOP, command).wait(PATIENCE_S) == 124
    [hang] = events("hang")
    assert hang["ranks"] == [1], hang
    names_rank_1(hang["diagnosis"], site)
    names_rank_1(verdict(1, "diagnose", "evidence"), site)
    assert Path("evidence/report.html").exists()


def healthy() -> None:
    """With forked loader workers, a sitecustomize of the user's, and a pause that is not a hang."""
    Path("sitecustomize.py").write_text("import os\nopen('customised-' + os.environ.get('RANK', ''), 'w').close()\n")
    job = run(STOP, torchrun("--workers 1 --fault compiles --pause 20 --steps 150"), PYTHONPATH=os.getcwd())
    assert job.wait(PATIENCE_S) == 0
    assert "trained in" in Path("output").read_text() and Path("customised-2").exists()
    assert "is deprecated" not in Path("output").read_text(), "the variables that `run` sets made PyTorch warn"
    assert not events("hang") and events("waiting")[-1]["ranks"] == events("resumed")[-1]["ranks"] == [1]
    assert verdict(0, "diagnose", "evidence")["status"] == "ok"


def blocked() -> None:
    hangs(torchrun("--fault blocks"), "fetch_shard")


def blocked_worker() -> None:
    hangs(torchrun("--model fsdp --workers 2 --fault blocks"))
    assert "fetch_shard" in next(Path("evidence/ranks").glob("*/look.json")).read_text()


def blocked_stage() -> None:
    hangs([sys.executable, JOB, *"--spawn 3 --model pipeline --fault blocks".split()], "fetch_shard")


def stopped() -> None:
    hangs(torchrun("--fault stops"))


def mismatch() -> None:
    hangs(torchrun("--fault mismatch"))


def restarted() -> None:
    """torchrun starts the ranks anew after one is killed, and the second attempt hangs."""
    # With the launcher's store, Gloo finds the first attempt's addresses and never connects.
    fresh_store = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    job = run(STOP, torchrun("--fault blocks --at 90", "--max-restarts=1", "--standalone"), **fresh_store)
    os.kill(ranks_pids()[2], signal.SIGKILL)
    assert job.wait(PATIENCE_S) == 124
    names_rank_1(events("hang")[0]["diagnosis"], "fetch_shard")


def on_made_up_nccl(scene: str) -> list[int]:
    command = [sys.executable, str(HERE / "stand_in.py"), scene]
    ranks = [run(STOP, command, RANK=str(rank), WORLD_SIZE="2") for rank in range(2)]
    return [rank.wait(PATIENCE_S) for rank in ranks]


def nccl_blocked() -> None:
    assert on_made_up_nccl("blocks") == [124, 124]
    names_rank_1(events("hang")[0]["diagnosis"], "fetch_shard")
    assert [len(list(Path("evidence/ranks").glob(f"*/{name}/trace_*"))) for name in ("nccl", "gloo")] == [2, 2]


def nccl_evaluation() -> None:
    assert on_made_up_nccl("evaluates") == [0, 0]
    assert [event["ranks"] for event in events("waiting")] == [[1]] and not events("hang")


def nccl_graph() -> None:
    assert on_made_up_nccl("graph") == [0, 0]
    assert not events("waiting") and not events("hang")


def suspended() -> None:
    """All ranks are stopped for longer than --hang-after, and then continued one by one."""
    job = run(STOP, torchrun("--steps 12 --step 1 --model pipeline"))
    pids = ranks_pids()
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(20)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
        time.sleep(1.5)
    assert job.wait(PATIENCE_S) == 0 and not events("hang")


def snapshot() -> None:
    job = start(*torchrun("--fault blocks"))
    until(Path("fault").exists)
    names_rank_1(verdict(1, "snapshot", "--pid", str(job.pid), "-o", "saved"), "fetch_shard")
    names_rank_1(verdict(1, "diagnose", "saved"), "fetch_shard")
    unsaved = verdict(1, "snapshot", "--pid", str(job.pid))
    assert {record["file"] for record in unsaved["findings"][0]["evidence"]} == {"snapshot"}, unsaved
    assert job.poll() is None


def terminal() -> None:
    """The job sees a terminal of the right size, pdb answers, and Ctrl-C arrives once."""
    Path("asks.py").write_text(
        "import os, signal, time\n"
        "signal.signal(signal.SIGINT, lambda *_: print('interrupted'))\n"
        "print('width', os.get_terminal_size(1).columns, os.get_terminal_size(2).columns)\n"
        "input('go? ')\n"
        "time.sleep(0.5)\n"
        "breakpoint()\n"
        "print('done')\n"
    )
    pid, keyboard = pty.fork()
    if pid == 0:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 30, 123, 0, 0))
        os.execvp("ranklens", ["ranklens", "run", "--dir", "evidence", "--", sys.executable, "asks.py"])
    screen = b""
    for prompt, keys in [
        (b"go? ", b"\x03"),
        (b"interrupted", b"\n"),
        (b"(Pdb) ", b"6 * 7\n"),
        (b"42", b"c\n"),
        (b"done", b""),
    ]:
        while prompt not in screen:
            assert select.select([keyboard], [], [], PATIENCE_S)[0], screen
            screen += os.read(keyboard, 4096)
        os.write(keyboard, keys)
    assert os.waitpid(pid, 0)[1] == 0
    assert b"width 123 123\r\n" in screen and screen.count(b"interrupted") == 1, screen


def start_slurm() -> None:
    state = Path("state").resolve()
    state.mkdir()
    (state / "key").touch(0o600)
    (state / "key").write_bytes(secrets.token_bytes(64))
    Path("slurm.conf").write_text(
        f"ClusterName=test\nSlurmctldHost=localhost\nSlurmUser=root\nAuthInfo=socket={state}/munge\n"
        f"StateSaveLocation={state}\nSlurmdSpoolDir={state}\nSlurmctldPidFile={state}/c.pid\nSlurmdPidFile={state}/d.pid\n"
        "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nSelectType=select/cons_tres\nMailProg=/bin/true\n"
        "SlurmdParameters=config_overrides\nReturnToService=2\nNodeName=localhost CPUs=8\n"
        "PartitionName=all Nodes=ALL Default=YES State=UP\n"
    )
    os.environ["SLURM_CONF"] = str(Path("slurm.conf").resolve())
    files = [f"--{name}-file={state}/{name}" for name in ("key", "pid", "seed")]
    start("munged", "--foreground", "--force", f"--socket={state}/munge", *files)
    until((state / "munge").exists)
    start("slurmctld", "-D")
    start("slurmd", "-D")
    until(lambda: b"idle" in subprocess.run(["sinfo"], capture_output=True).stdout)


def slurm() -> None:
    """The example script, with one rank in each task: jobs that end unevenly, hang, and are cancelled."""
    start_slurm()
    rank = f'RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS exec "{sys.executable}" "{JOB}" --fault blocks'

    def submit(flags: str, task: str) -> subprocess.Popen[bytes]:
        script = str(HERE.parents[3] / "examples/self-diagnosing.sbatch")
        return start("sbatch", "--wait", "--ntasks=3", script, "sh", "-c", task, RUN_FLAGS=flags)

    assert submit("", "sleep $((4 * SLURM_PROCID))").wait(PATIENCE_S) == 0
    assert len(events("ended", "evidence/1")) == 3 and not Path("evidence/1.drain").exists()

    assert submit(" ".join(STOP), rank).wait(PATIENCE_S) != 0
    [hang] = events("hang", "evidence/2")
    names_rank_1(hang["diagnosis"], "fetch_shard")
    assert "fetch_shard" in Path("evidence/2/report.html").read_text()
    assert Path("evidence/2.drain").read_text() == "", "a program's fault drains no host"

    job = submit("--on-hang report", rank)
    until(lambda: events("waiting", "evidence/3"))
    subprocess.run("srun --overlap --jobid 3 --ntasks-per-node 1 ranklens snapshot -o now".split(), capture_output=True)
    names_rank_1(verdict(1, "diagnose", "now"), "fetch_shard")
    subprocess.run(["scancel", "3"], check=True)
    job.wait(PATIENCE_S)
    until(Path("evidence/3.drain").exists)
    assert len(list(Path("evidence/3/ranks").glob("*/gloo/trace_*"))) == 3
    assert "CANCELLED" in Path("evidence/3/slurm.log").read_text()
    names_rank_1(verdict(1, "diagnose", "evidence/3"), "fetch_shard")


def prepare(program: str) -> Path:
    """Puts the program on the PATH, and returns a folder for all files."""
    assert os.getppid() == 1, "start this through .ci/live"
    programs = Path(tempfile.mkdtemp())
    (programs / "ranklens").symlink_to(program)
    os.environ.update(PATH=f"{programs}:{os.environ['PATH']}", TMPDIR=str(programs), OMP_NUM_THREADS="1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    return programs


def end_started() -> None:
    while STARTED:
        STARTED[-1].terminate()
        STARTED.pop().wait(PATIENCE_S)


def main() -> None:
    usual = [healthy, blocked, snapshot, terminal, nccl_blocked]
    every = [
        *usual,
        blocked_worker,
        blocked_stage,
        stopped,
        mismatch,
        restarted,
        suspended,
        nccl_evaluation,
        nccl_graph,
    ]
    choices = {"all": every} | {check.__name__: [check] for check in [*every, slurm]}
    programs = prepare(sys.argv[1])
    for check in [check for name in sys.argv[2:] for check in choices[name]] or usual:
        os.chdir(tempfile.mkdtemp(dir=programs))
        try:
            check()
        except BaseException:
            print(f"FAILED {check.__name__}; its files are in {os.getcwd()}", flush=True)
            subprocess.run("tail -n 60 output slurm-*.out 2>/dev/null", shell=True)
            raise
        end_started()
        print(f"ok {check.__name__}", flush=True)
    shutil.rmtree(programs)


if __name__ == "__main__":
    main()
