"""Compare the loop with training on all rows and on the clean rows, under each kind of noise, in tables and a plot.

Each run is saved as it ends, so the same command resumes an interrupted comparison.
Empty the folder of saved runs after changing the code.

Every line has the same network, augmentation and held-out rows. The best epoch of "all rows" is the one that agrees
best with the held-out noisy labels. "Clean rows" trains on exactly the right labels, so its epochs have fewer steps,
which flatters the loop's share of the gap between the two. A late start trains on all rows for ten epochs first, to
show what memorised labels do to a network's own features.
"""

import json
import sys
import time
import warnings
import zlib
from dataclasses import asdict, dataclass, fields, replace
from itertools import product
from pathlib import Path

import torch
from compare_report import ALL_ROWS, CLEAN_ROWS, LONG_CLEAN, LOOP, Results, draw, tables
from images import DataError, Images, hold_out, load, with_noise
from network import Training
from training_loop import Recipe, count, shared_options, train

import spr_cli

NOISES = {"40% uniform": ("symmetric", 0.4), "80% uniform": ("symmetric", 0.8), "40% pair": ("pair", 0.4)}
LATE_START_NOISE = "40% uniform"


@dataclass(frozen=True)
class Run:
    images: str  # a fingerprint, so that other data never reuses a saved run
    noise: str
    rate: float
    held_out: float
    recipe: Recipe

    def file_name(self) -> str:
        fingerprint = zlib.crc32(json.dumps(asdict(self)).encode())
        return f"{self.noise}{self.rate}-{self.recipe.method}-seed{self.recipe.seed}-{fingerprint:08x}.json"


def arms(noise: str, loop: Recipe) -> dict[str, Recipe]:
    """The dearer side questions are asked with the first seed only."""
    recipes = {ALL_ROWS: replace(loop, method="all"), LOOP: loop, CLEAN_ROWS: replace(loop, method="clean")}
    if loop.seed == 0:
        # An epoch of the clean rows is shorter than the loop's, so this makes up the steps.
        recipes[LONG_CLEAN] = replace(loop, method="clean", epochs=round(loop.epochs / (1 - NOISES[noise][1])))
    if loop.seed == 0 and noise == LATE_START_NOISE:
        # By now a network has memorised some of its labels.
        late = max(2 * loop.epochs // 3, 1)
        recipes["Late start, own features"] = replace(loop, features="own", warm_up=late)
        recipes["Late start, two halves"] = replace(loop, warm_up=late)
    return recipes


def fingerprint(images: Images) -> str:
    parts = (images.labels, images.test_labels, images.train > 0, images.test > 0)
    return "-".join(f"{zlib.crc32(part.numpy().tobytes()):08x}" for part in parts)


def saved_run(images: Images, run: Run, folder: Path) -> dict:
    """Train, unless an earlier call already has."""
    path = folder / run.file_name()
    if not path.exists():
        print(f"Training for {path.name}", file=sys.stderr)
        noisy = hold_out(with_noise(images, run.noise, run.rate, run.recipe.seed), run.held_out)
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
    parser.set_defaults(hold_out=0.2)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    images = load(options.data, options.rows)
    options.runs.mkdir(parents=True, exist_ok=True)
    results: Results = {noise: {} for noise in NOISES}
    training = {field.name: getattr(options, field.name) for field in fields(Training)}
    for seed, noise in product(range(options.seeds), NOISES):
        for arm, recipe in arms(noise, Recipe(**training, q=options.q, assume=options.assume, seed=seed)).items():
            run = Run(fingerprint(images), *NOISES[noise], options.hold_out, recipe)
            results[noise].setdefault(arm, []).append(saved_run(images, run, options.runs))
    print(tables(results))
    draw(results, options.q, options.plot or options.runs / "plot.png")


if __name__ == "__main__":
    try:
        main()
    except (DataError, spr_cli.SprError, OSError) as error:
        sys.exit(f"error: {error}")
