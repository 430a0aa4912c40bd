"""Train a network on labels that cannot be trusted, selecting the rows to train on again after each epoch.

    sudo apt-get install dataset-fashion-mnist
    pip install ".[torch]"
    python examples/training_loop.py --rows 15000 --noise symmetric --rate 0.4

It prints a line of CSV for each epoch. The first epoch trains on all rows, and each later one has these steps:

1. Select, on the features of a last hidden layer. Every row is judged afresh, so a rejected one can come back. If
   nothing can be selected, the previous list stays, with a warning.
2. Relabel. A rejected label keeps only the weight p_clean. The rest goes to the other classes by the network's own
   prediction, squared to sharpen it.
3. Augment. Images are shifted and mirrored, and half of the rejected ones are mixed with a selected one by CutMix.
4. Train on all rows, with Adam and a cosine schedule.
5. Average. A moving average of the weights gives every feature and prediction. Its decay at step t is t/(t + 9), up to
   0.999, so that a short run forgets its random start.

This follows the recipe of Knockoffs-SPR (Wang et al. 2023), with spr's default method and a far smaller network. The
authors discard a rejected label wholly and start from self-supervised pretraining, so it does not reproduce them.

A network memorises the wrong labels that it trains on. So two more networks train on half of the rows each, and give
the features of the other half. They draw their rows by p_clean, so that a class which drops off the list can return.
This is a remedy, not a proof: copies of an image can fall in both halves, so remove them first.

For your own images, give --data an NPZ file with x_train, y_train, x_test and y_test. Images are (n, height, width) or
(n, height, width, channels), must fit in memory, and each need a label. The network's outputs follow the sorted labels,
and its inputs are standardised over all training pixels. To change the network, edit network.py; for the augmentation,
augment.py; for the reading, images.py. Only --device cpu has been run.
"""

import argparse
import csv
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import torch
from images import FASHION_MNIST, DataError, Images, hold_out, load, with_noise
from network import Network, Training
from torch import Tensor, nn

import spr_cli

METHODS = ("weighted", "knockoffs", "spr")
BASELINES = ("all", "clean")


@dataclass(frozen=True)
class Recipe(Training):
    method: str = "weighted"  # one of METHODS or BASELINES
    features: str = "halves"  # or "own": the network judges the rows that it has trained on
    q: float = 0.1
    assume: str | None = None  # as in spr select
    rejected: str = "mix"  # or "drop": train on the selected rows alone
    warm_up: int = 1  # epochs on all rows before the first selection
    seed: int = 0


@dataclass(frozen=True)
class Round:
    """The test accuracy after an epoch, and the list chosen for the next one. What is not known is None."""

    epoch: int
    accuracy: float
    selected: int
    estimated_fsr: float | None
    fsr: float | None
    recall: float | None
    worst_class_recall: float | None
    held_out_accuracy: float | None  # against given labels


@dataclass(frozen=True)
class Choice:
    selected: Tensor
    p_clean: Tensor  # 0 or 1 where the method gives no chances
    estimated_fsr: float | None = None


class Halves:
    """Two more networks. Each trains on one half of the rows, and gives the features of the other half."""

    def __init__(self, images: Images, training: Training) -> None:
        self.halves = torch.randperm(len(images.labels)).tensor_split(2)
        self.networks = [Network(images, training) for _ in self.halves]

    def train_epoch(self, given: Tensor, p_clean: Tensor) -> None:
        # Drawn by chance, not from the list: a hard class that drops off the list would never be learned again.
        drawn = torch.rand(len(p_clean)) < p_clean
        for network, half in zip(self.networks, self.halves, strict=True):
            network.train_epoch(half[drawn[half]], given)

    def judges(self) -> list[tuple[Network, Tensor]]:
        return list(zip(self.networks, reversed(self.halves), strict=True))


def train(images: Images, recipe: Recipe) -> Iterator[tuple[Round, Network]]:
    """Yield the figures and the network after each epoch."""
    torch.manual_seed(recipe.seed)
    network, rows = Network(images, recipe), torch.arange(len(images.labels))
    given = nn.functional.one_hot(images.labels, images.classes).float()
    selecting = recipe.method in METHODS
    halves = Halves(images, recipe) if selecting and recipe.features == "halves" else None
    judges = halves.judges() if halves else [(network, rows)]
    first = images.clean if recipe.method == "clean" else torch.ones(len(rows), dtype=torch.bool)
    choice = Choice(first, first.float())
    for epoch in range(1, recipe.epochs + 1):
        if selecting and recipe.rejected == "mix" and epoch > recipe.warm_up:
            network.train_epoch(rows, soft_targets(network, given, choice), choice.selected)
        else:
            network.train_epoch(rows[choice.selected], given)
        if halves:
            halves.train_epoch(given, choice.p_clean)
        if selecting and epoch >= recipe.warm_up:
            choice = select_again(images, judges, choice, recipe, epoch)
        figures = int(choice.selected.sum()), choice.estimated_fsr, *measure(images, choice.selected)
        held_out = None if images.held_out is None else network.accuracy(images.held_out, images.held_out_labels)
        yield Round(epoch, network.accuracy(images.test, images.test_labels), *figures, held_out), network


def soft_targets(network: Network, given: Tensor, choice: Choice) -> Tensor:
    """Selected rows keep their labels. A rejected label keeps only its chance of being right.

    The rest goes to the other classes, by the network's own prediction. Left to itself, the network would hand back
    the wrong labels that it learned in the warm-up.
    """
    targets, rejected = given.clone(), ~choice.selected
    _, predicted = network.outputs(network.images.train[rejected])
    # Squaring sharpens a prediction, as in MixMatch (Berthelot et al. 2019).
    others = nn.functional.normalize(predicted.clamp(min=1e-5).square() * (1 - given[rejected]), p=1)
    targets[rejected] = others.lerp(given[rejected], choice.p_clean[rejected, None])
    return targets


def select_again(
    images: Images, judges: list[tuple[Network, Tensor]], previous: Choice, recipe: Recipe, epoch: int
) -> Choice:
    """Every row is judged afresh, so a dropped one can come back."""
    selected, p_clean, wrong = previous.selected.clone(), previous.p_clean.clone(), []
    # Features from two networks are not comparable, so each judge's rows get a call of their own.
    for network, rows in judges:
        features, _ = network.outputs(images.train[rows])
        try:
            selection = spr_cli.select(
                features,
                images.labels[rows],
                q=None if recipe.method == "spr" else recipe.q,
                assume=recipe.assume,
                method=recipe.method,
                seed=recipe.seed + epoch,
                jobs=torch.get_num_threads(),
            )
        except spr_cli.NothingSelected as refusal:
            warnings.warn(f"Epoch {epoch} keeps the previous list. {refusal}", spr_cli.SprWarning, stacklevel=1)
            continue
        selected[rows] = torch.from_numpy(selection.selected)
        chances = selection.selected if selection.p_clean is None else selection.p_clean
        p_clean[rows] = torch.from_numpy(chances).float().nan_to_num(0)
        if selection.estimated_fsr is not None:
            wrong.append(selection.estimated_fsr * len(selection.indices))
    return Choice(selected, p_clean, sum(wrong) / int(selected.sum()) if len(wrong) == len(judges) else None)


def measure(images: Images, selected: Tensor) -> tuple[float | None, float | None, float | None]:
    """The list's FSR, its recall, and the recall of the class that fares worst."""
    if images.clean is None:
        return None, None, None
    kept = images.labels[selected & images.clean].bincount(minlength=images.classes).double()
    due = images.labels[images.clean].bincount(minlength=images.classes)
    return float(1 - kept.sum() / selected.sum()), float(kept.sum() / due.sum()), float((kept / due)[due > 0].min())


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, such as 0.1, not {text}")
    return float(text)


def pixels(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError(f"must be at least 0, not {text}")
    return int(text)


def device(text: str) -> str:
    try:
        torch.zeros(1, device=text).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on the device and the build
        reason = str(error).splitlines()[0].split(". ")[0]
        raise argparse.ArgumentTypeError(f"PyTorch cannot use {text} here ({reason}). Try cpu.") from error
    return text


def shared_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--data", type=Path, default=FASHION_MNIST, help="an NPZ file or a folder of MNIST-style files (%(default)s)")
    add("--rows", type=count, help="use only the first ROWS training images")
    add("--epochs", type=count, default=Recipe.epochs, help="(%(default)s)")
    add("--q", type=share, default=Recipe.q, help="ceiling on the share of wrong labels selected (%(default)s)")
    add("--assume", choices=("hard-rows", "class-noise"), help="what wrong labels depend on, as in spr select")
    add("--shift", type=pixels, default=Recipe.shift, help="move images by up to this many pixels (%(default)s)")
    add("--no-flip", dest="flip", action="store_false", help="never mirror images, as for digits or text")
    add("--hold-out", type=share, help="the share of rows to validate on and never train on (%(default)s)")
    add("--device", type=device, default=Recipe.device, help="where the networks run, such as cuda (%(default)s)")
    add("--threads", type=count, default=torch.get_num_threads(), help="(%(default)s)")
    return parser


def parse_options() -> argparse.Namespace:
    parser = shared_options(__doc__)
    add = parser.add_argument
    add("--method", choices=METHODS + BASELINES, default=Recipe.method, help="which rows to train on (%(default)s)")
    add("--features", choices=("halves", "own"), default=Recipe.features, help="whose features judge (%(default)s)")
    add("--rejected", choices=("mix", "drop"), default=Recipe.rejected, help="use of rejected rows (%(default)s)")
    add("--warm-up", type=count, default=Recipe.warm_up, help="epochs before the first selection (%(default)s)")
    add("--noise", choices=("symmetric", "pair", "cyclic", "instance"), help="spoil the labels, as spr corrupt does")
    add("--rate", type=share, help="the share of labels that --noise spoils")
    add("--seed", type=int, default=Recipe.seed, help="(%(default)s)")
    add("--save", type=Path, help="write the averaged network's state_dict here after each epoch")
    options = parser.parse_args()
    if (options.noise is None) != (options.rate is None):
        parser.error("--noise and --rate go together, as in --noise symmetric --rate 0.4")
    if options.method == "clean" and not options.noise:
        parser.error("--method clean needs --noise: only then are the right labels known")
    if options.assume and options.method != "weighted":
        parser.error("--assume goes only with --method weighted")
    if options.save and (options.save.is_dir() or not options.save.parent.is_dir()):
        parser.error(f"--save must name a file in a folder that exists, not {options.save}")
    return options


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
    images = load(options.data, options.rows)
    if options.noise:
        images = with_noise(images, options.noise, options.rate, options.seed)
    if options.hold_out:
        images = hold_out(images, options.hold_out)
    recipe = Recipe(**{field.name: getattr(options, field.name) for field in fields(Recipe)})
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(field.name for field in fields(Round))
    for figures, network in train(images, recipe):
        table.writerow(None if value is None else round(value, 4) for value in asdict(figures).values())
        sys.stdout.flush()
        if options.save:
            torch.save(network.weights(), options.save)


if __name__ == "__main__":
    try:
        main()
    except (DataError, spr_cli.SprError) as error:
        sys.exit(f"error: {error}")
