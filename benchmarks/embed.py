"""Time `--text` beside sentence-transformers, with the default model, an empty cache and the same cores.

Each run is a new process that goes from a CSV to its embeddings. The peer has the better of two batch sizes. It fails
if spr is slower even without the imports, which cost the peer more, or if the embeddings differ by more than rounding.
"""

import argparse
import csv
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TICKETS = Path(__file__).parents[1] / "sample_data" / "tickets.csv"
CASES = {"short": (4000, 1), "long": (500, 16)}  # texts, and the most tickets that are joined into one
PEER_BATCHES = 32, 128
ROUNDING = 1e-5
LOADED_LATE = ("chardet", "huggingface_hub.hf_api", "onnxruntime", "tokenizers", "spr_cli.data.tables.delimited")


def write_texts(path: Path, rows: int, most: int) -> None:
    """They all differ, since spr embeds equal texts once."""
    with TICKETS.open(encoding="utf-8") as file:
        tickets, rng = [line["text"] for line in csv.DictReader(file)], np.random.default_rng(0)
    texts = [" ".join([*rng.choice(tickets, rng.integers(most) + 1), str(row)]) for row in range(rows)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *((text, row % 2) for row, text in enumerate(texts))])


def ours(path: str, jobs: int):
    for module in LOADED_LATE:
        importlib.import_module(module)
    from spr_cli.core.runtime.passes import Runner
    from spr_cli.data import open_features
    from spr_cli.data.encoders.embedding import Embedding, embedding

    def run():
        with embedding(Embedding("text", "text", MODEL, False, Runner(jobs))):
            rows = open_features(path)
        return rows.read(0, rows.shape[0])

    return run


def theirs(path: str, jobs: int, batch: int):
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(jobs)

    def run():
        with open(path, newline="", encoding="utf-8") as file:
            texts = [line["text"] for line in csv.DictReader(file)]
        return SentenceTransformer(MODEL, device="cpu").encode(texts, batch_size=batch)

    return run


def timed(path: str, jobs: int, batch: int) -> None:
    """In a process of its own. A batch of 0 stands for spr."""
    marks = [(time.perf_counter(), time.process_time())]
    run = theirs(path, jobs, batch) if batch else ours(path, jobs)
    marks.append((time.perf_counter(), time.process_time()))
    vectors = run()
    wall, cpu = np.subtract((time.perf_counter(), time.process_time()), marks).T.tolist()
    print(json.dumps({"wall": wall, "cpu": cpu}))  # with the imports, and without
    np.save(f"{path}.{batch}.npy", vectors)


def measure(python: str, path: Path, jobs: int, batch: int, offline: bool = True) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as cache:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(jobs))
        environment = os.environ | threads | {"SPR_CACHE_DIR": cache} | ({"HF_HUB_OFFLINE": "1"} if offline else {})
        words = [python, __file__, "--timed", json.dumps([str(path), jobs, batch])]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has sentence-transformers")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the cores for both; default: all")
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits one job on a busy machine")
    parser.add_argument("--repeats", type=int, default=3, help="the best run counts; default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of texts")
    parser.add_argument("--timed", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.timed:
        timed(*args.timed)
        return 0

    missed, pythons = False, {0: sys.executable, **dict.fromkeys(PEER_BATCHES, args.peer)}
    print(f"Seconds by the {args.clock} clock, on {args.jobs} core(s)")
    print(f"{'texts':>12} {'spr':>7} {'peer':>7} {'ratio':>6} {'with imports':>15} {'difference':>11}")
    with tempfile.TemporaryDirectory() as folder:
        write_texts(path := Path(folder, "texts.csv"), 4, 1)
        for batch in (0, PEER_BATCHES[0]):  # downloads
            measure(pythons[batch], path, args.jobs, batch, offline=False)
        for name, (rows, most) in CASES.items():
            write_texts(path, rows := round(rows * args.scale), most)
            runs = [
                [measure(python, path, args.jobs, batch)[args.clock] for batch, python in pythons.items()]
                for _ in range(args.repeats)
            ]
            best = np.min(runs, axis=0)
            (spr_whole, spr), (peer_whole, peer) = best[0], best[1:].min(axis=0)
            gap = abs(np.load(f"{path}.0.npy") - np.load(f"{path}.{PEER_BATCHES[0]}.npy")).max()
            figures = f"{spr:7.2f} {peer:7.2f} {spr / peer:6.2f} {spr_whole:7.2f} {peer_whole:7.2f} {gap:11.1e}"
            print(f"{f'{rows:,} {name}':>12} {figures}")
            missed |= not (spr <= peer and gap <= ROUNDING)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
