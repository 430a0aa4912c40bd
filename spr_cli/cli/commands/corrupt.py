"""`spr corrupt`: can I have labels with known noise, to try this on?"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spr_cli.cli import options
from spr_cli.errors import InputError

if TYPE_CHECKING:
    from spr_cli.sources import Dataset, StoredLabels

ARROWS = (":", "->")


def command(
    sources: options.Sources,
    rate: Annotated[
        float,
        typer.Option(
            parser=options.closed_share,
            metavar="SHARE",
            help="The share of labels to change. With --map, the share within the classes that it moves.",
        ),
    ],
    out: Annotated[Path, typer.Option(parser=options.output_path, metavar="FILE", help="The HDF5 file to write.")],
    noise: Annotated[
        Literal["symmetric", "pair", "cyclic", "instance"] | None,
        typer.Option(
            metavar="KIND",
            help="Where a label moves: symmetric, to any other class; pair, to the class with the nearest mean; "
            "cyclic, to the next class; instance, to the other class nearest the row, most often on rows near a "
            "border.  [default: symmetric, or pair with --map]",
        ),
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="FROM:TO,...", help="The pairs of pair noise; other classes stay. May be repeated."
        ),
    ] = None,
    labels: options.LabelsSource = None,
    unlabelled: options.Unlabelled = None,
    skip_bad_rows: options.SkipBadRows = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    quiet: options.Quiet = False,
) -> None:
    """Copy a data set, with known label noise.

    The copy holds features, labels (the noisy ones) and true_labels (those of the input).

    \b
      spr corrupt feats.h5 --noise symmetric --rate 0.4 --out noisy.h5
      spr corrupt feats.h5 --map cat:dog,dog:cat,truck:car --rate 0.3 --out noisy.h5
    """
    import numpy as np

    from spr_cli.cli.session import Session
    from spr_cli.evaluation.corruption import corrupt
    from spr_cli.reports import hdf5
    from spr_cli.reports.noisy_copy import write_noisy_copy

    noise = noise or ("pair" if pairs else "symmetric")
    if pairs and noise != "pair":
        raise InputError(f"--map does not apply to {noise} noise; leave it out, or use --noise pair.")
    with Session(quiet=quiet, jobs=jobs, memory=memory) as session:
        output = session.output(out, "--out", hdf5.SUFFIXES)
        dataset = session.open(sources, labels, unlabelled, skip_bad_rows)
        if labels is None and _has_other_truth(dataset):
            session.warn(
                "The input's labels are taken as true, yet its true_labels differ; --labels :true_labels uses those."
            )
        moves = _read_pairs(pairs, dataset.given) if pairs else None
        # A stream of its own: the folds of `select` must not follow the noise when both have one seed.
        rng = np.random.default_rng([seed, *b"corrupt"])
        codes = dataset.stored_labels.copy()
        codes[dataset.index] = corrupt(dataset.rows, dataset.labels, noise, rate, rng, session.runner, moves)
        with output.binary() as file:
            write_noisy_copy(file, dataset, codes, {"noise": noise, "rate": rate, "seed": str(seed)}, session.runner)
        session.publish()
        wrong, total = np.count_nonzero(codes != dataset.stored_labels), len(dataset.index)
        session.say(
            f"Changed {wrong:,} of {total:,} labels ({wrong / total:.1%}) by {noise} noise, and wrote {out}.",
            f"Read {dataset.taken}.",
        )


def _has_other_truth(dataset: "Dataset") -> bool:
    from spr_cli.sources import read_truth

    with suppress(InputError):
        return bool((read_truth(":true_labels", dataset).codes != dataset.stored_labels)[dataset.index].any())
    return False


def _read_pairs(texts: list[str], given: "StoredLabels") -> dict[int, int]:
    moves: dict[int, int] = {}
    for text in texts:
        whole = _readings(text, given)  # a class name may itself hold a comma
        for item in [text] if whole else text.split(","):
            source, target = _read_pair(item, given)
            if source == target or moves.setdefault(source, target) != target:
                raise InputError(f"--map must move {given.names[source]!r} to exactly one other class; mend {item!r}.")
    return moves


def _read_pair(item: str, given: "StoredLabels") -> tuple[int, int]:
    found = _readings(item, given)
    if len(found) != 1:
        classes = given.labels.mention(range(given.labels.classes))
        fault = "can be read in several ways; try FROM->TO" if found else "is not FROM:TO with two of the classes"
        raise InputError(f"In --map, {item!r} {fault}. The classes are {classes}.")
    return found.pop()


def _readings(item: str, given: "StoredLabels") -> set[tuple[int, int]]:
    """Every way to cut the text into two classes, since their names may hold colons too."""
    cuts = [
        (item[:at], item[at + len(arrow) :])
        for arrow in ARROWS
        for at in range(len(item))
        if item.startswith(arrow, at)
    ]
    codes = [(given.code_of(source), given.code_of(target)) for source, target in cuts]
    return {(source, target) for source, target in codes if source is not None and target is not None}
