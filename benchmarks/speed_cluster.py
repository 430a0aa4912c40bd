"""What a run on a cluster costs: the traffic, and the time of the client, the scheduler and the workers.

Starts a scheduler and workers on the loopback address. The traffic is all that crosses that interface, so let
nothing else use it. Needs the cluster extra.

To estimate a larger run, take the cost of a row from the difference between two lines. Workers share their part, but
not the client's time or memory, and the speed of the shared storage usually decides.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from speed_runs import Shape, apart, data_file, run, spr, warm

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SHAPES = [Shape(250_000, 512, 100), Shape(1_000_000, 512, 100), Shape(1_000_000, 64, 10), Shape(10_000_000, 64, 10)]


def ready_address(scheduler_file: str, workers: int) -> str:
    from distributed import Client

    with Client(scheduler_file=scheduler_file, timeout=60) as client:
        client.wait_for_workers(workers, timeout=60)
        return client.scheduler.address


@contextmanager
def cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[psutil.Process]]]:
    """The address, and the processes: the scheduler first."""
    meeting = ["--scheduler-file", str(folder / "scheduler.json")]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(folder)]
    with ExitStack() as stack:
        processes = []
        for words in [["scheduler", "--port", "0"], *[worker] * workers]:
            command = [sys.executable, "-m", "dask", *words, *meeting, *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            processes.append(psutil.Process(process.pid))
        yield apart(ready_address, meeting[1], workers), processes


def counters(processes: list[psutil.Process]) -> list[float]:
    """MiB sent over the loopback interface, and the CPU seconds of the scheduler and of all workers."""
    cards = psutil.net_io_counters(pernic=True)
    seconds = [sum(process.cpu_times()[:2]) for process in processes]
    return [cards["lo" if "lo" in cards else "lo0"].bytes_sent / 2**20, seconds[0], sum(seconds[1:])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, action="append", metavar=("ROWS", "COLUMNS", "CLASSES"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="keep the files here, and reuse them")
    options = parser.parse_args()
    print(
        "| Rows × features, classes | File (MiB) | Traffic (MiB) | Time (s) | Client CPU (s) | Scheduler CPU (s) "
        "| Workers' CPU (s) | Client peak (MiB) |\n|---" + "|--:" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch, cluster(Path(scratch), options.workers) as (address, processes):
        folder = options.data or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        # The first run pays for the workers' imports.
        run(spr("select", data_file(folder, Shape(5000, 64, 100)), "--quiet", "--scheduler", address))
        for shape in [Shape(*given) for given in options.shape or SHAPES]:
            path = data_file(folder, shape)
            warm(path)
            before = counters(processes)
            client = run(spr("select", path, "--quiet", "--scheduler", address))
            sent, scheduler, workers = (now - then for now, then in zip(counters(processes), before, strict=True))
            print(
                f"| {shape} | {path.stat().st_size / 2**20:,.0f} | {sent:,.0f} | {client.seconds:.1f} "
                f"| {client.cpu_seconds:.1f} | {scheduler:.1f} | {workers:.1f} | {client.mib:,.0f} |",
                flush=True,
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
