"""Train with each way of choosing rows under each kind of noise, then print the tables and draw the plot.

Each run is saved as it ends, so the same command resumes an interrupted comparison.
"""

import json
import sys
import time
import warnings
import zlib
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import torch
from compare_report import ALL_ROWS, CLEAN_ROWS, Results, draw, tables
from images import DataError, Images, load, with_noise
from training_loop import Recipe, count, shared_options, train

import spr_cli

NOISES = {"40% uniform": ("symmetric", 0.4), "80% uniform": ("symmetric", 0.8), "40% pair": ("pair", 0.4)}
LATE_START_NOISE = "40% uniform"


@dataclass(frozen=True)
class Run:
    images: str  # a fingerprint, so that other data never reuses a saved run
    noise: str
    rate: float
    recipe: Recipe

    def file_name(self) -> str:
        fingerprint = zlib.crc32(json.dumps(asdict(self)).encode())
        return f"{self.noise}{self.rate}-{self.recipe.method}-seed{self.recipe.seed}-{fingerprint:08x}.json"


def arms(noise: str, q: float, epochs: int, seed: int) -> dict[str, Recipe]:
    def recipe(method: str, features: str = "own", warm_up: int = 1) -> Recipe:
        return Recipe(method, features, q, epochs, warm_up, seed)

    recipes = {
        ALL_ROWS: recipe("all"),
        "SPR": recipe("spr"),
        "Knockoffs-SPR": recipe("knockoffs"),
        "Default, own features": recipe("weighted"),
        "Default, two halves": recipe("weighted", "halves"),
        CLEAN_ROWS: recipe("clean"),
    }
    if noise == LATE_START_NOISE:
        # By now a network has memorised many of its labels.
        late = max(2 * epochs // 3, 1)
        recipes["Late start, own features"] = recipe("weighted", "own", late)
        recipes["Late start, two halves"] = recipe("weighted", "halves", late)
    return recipes


def fingerprint(images: Images) -> str:
    parts = (images.labels, images.test_labels, images.train > 0, images.test > 0)
    return "-".join(f"{zlib.crc32(part.numpy().tobytes()):08x}" for part in parts)


def saved_run(images: Images, run: Run, folder: Path) -> dict:
    """Train, unless an earlier call already has."""
    path = folder / run.file_name()
    if not path.exists():
        print(f"Training for {path.name}", file=sys.stderr)
        noisy = with_noise(images, run.noise, run.rate, run.recipe.seed)
        start = time.process_time()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", spr_cli.SprWarning)
            rounds = [asdict(figures) for figures, _ in train(noisy, run.recipe)]
        outcome = {"cpu_seconds": time.process_time() - start, "warnings": [str(each.message) for each in caught]}
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(run) | outcome | {"rounds": rounds}, indent=1))
        partial.replace(path)
    return json.loads(path.read_text())


def main() -> None:
    parser = shared_options(__doc__)
    parser.add_argument("--seeds", type=count, default=1, help="repeat with this many seeds (%(default)s)")
    parser.add_argument("--runs", type=Path, default=Path("build/training-loop"), help="saved runs (%(default)s)")
    parser.add_argument("--plot", type=Path, help="where to draw the plot (plot.png among the runs)")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    images = load(options.data, options.rows)
    options.runs.mkdir(parents=True, exist_ok=True)
    results: Results = {noise: {} for noise in NOISES}
    for seed, noise in product(range(options.seeds), NOISES):
        for arm, recipe in arms(noise, options.q, options.epochs, seed).items():
            run = Run(fingerprint(images), *NOISES[noise], recipe)
            results[noise].setdefault(arm, []).append(saved_run(images, run, options.runs))
    print(tables(results))
    draw(results, options.q, options.plot or options.runs / "plot.png")


if __name__ == "__main__":
    try:
        main()
    except (DataError, spr_cli.SprError, OSError) as error:
        sys.exit(f"error: {error}")
