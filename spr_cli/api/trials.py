"""`corrupt` and `evaluate`: labels with known noise, and any list measured against the truth."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import CLOSED_SHARE, SOURCE, Kind, choice
from spr_cli.api.options import MAIN, OPTIONS, Data, File, Option, Reading, Working
from spr_cli.api.results import DataFrame, Result
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import read_labels, read_truth
from spr_cli.data.index_lists import read_list
from spr_cli.reports import hdf5
from spr_cli.reports.noisy_copy import write_noisy_copy
from spr_cli.reports.summaries import Summary, describe_measured
from spr_cli.targets.target import OpenTarget
from spr_cli.tuning import corruption
from spr_cli.tuning.measures import measure

OTHER_TRUTH = Message(
    "other_truth",
    "The input's labels are taken as true, yet its true_labels differ; {option.labels::true_labels} uses those.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Corruption(Result):
    """Noisy labels for every row of the input, in its own values."""

    labels: NDArray[Any]
    true_labels: NDArray[Any]

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input."""
        return self._frame({"label": self.labels, "true_label": self.true_labels})


@command(
    "corrupt feats.h5 --noise symmetric --rate 0.4 --out noisy.h5",
    "corrupt feats.h5 --map cat:dog,dog:cat,truck:car --rate 0.3 --out noisy.h5",
    rate=Option(CLOSED_SHARE, "The share of labels to change. With a map, within the classes that it moves."),
    out=replace(OPTIONS["out"], help="The HDF5 file to write.", formats=hdf5.SUFFIXES),
    noise=Option(
        choice("symmetric", "pair", "cyclic", "instance"),
        "Where a label moves: to any other class, the default; to the class with the nearest mean; to the next class; "
        "or to the other class nearest the row, most often on rows near a border.",
    ),
    map=Option(Kind("FROM:TO,..."), "The pairs of pair noise. Other classes stay.", many=True),
)
def corrupt(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    rate: float,
    out: File | None = None,
    noise: corruption.Noise | None = None,
    map: str | Sequence[str] = (),
    **options: Unpack[Working],
) -> Later[Corruption]:
    """Copy a data set, with known label noise.

    The copy holds features, labels (the noisy ones) and true_labels (those of the input). A set of tags loses or gains
    one, and a number becomes that of another row, beyond the tolerance.
    """
    noise, dataset = noise or ("pair" if map else "symmetric"), inputs.open_dataset(call)
    given, codes = dataset.given, dataset.stored_labels.copy()
    with suppress(InputError):  # most files have no true_labels
        if labels is None and (read_truth(":true_labels", dataset).codes != codes)[dataset.index].any():
            call.warn(OTHER_TRUTH)
    # A stream of its own: the folds of `select` must not follow the noise when both have one seed.
    rng, moves = np.random.default_rng([call.seed, *b"corrupt"]), corruption.read_pairs(map, given) or None
    if isinstance(given.target, OpenTarget):
        codes[dataset.index] = corruption.corrupt_open(given.target, codes[dataset.index], rate, rng)
    else:
        codes[dataset.index] = corruption.corrupt(dataset.rows, dataset.labels, noise, rate, rng, call.runner, moves)
    if output := call.output():
        with output.binary() as file:
            write_noisy_copy(file, dataset, codes, {"noise": noise, "rate": rate, "seed": str(call.seed)}, call.runner)
    wrong, total, wrote = int((codes != given.codes).sum()), len(dataset.index), f", and wrote {out}" * bool(out)
    headline = f"Changed {wrong:,} of {total:,} labels ({wrong / total:.1%}) by {noise} noise{wrote}."
    call.summary = lambda: Summary(headline, notes=[f"Read {dataset.taken}."])
    return lambda: Corruption(given.as_stored(codes), given.as_stored(given.codes))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """A list against the true labels. The clean rows are the positives."""

    fsr: float
    precision: float
    recall: float | None
    f_score: float | None
    per_class: list[dict[str, Any]]

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each class."""
        return self._frame({key: [each[key] for each in self.per_class] for key in self.per_class[0]}, None, "class")


class EvaluateOptions(Reading, total=False):
    ids: Data
    out: File | None


@command(
    "evaluate clean.txt --labels noisy.h5 --truth noisy.h5:true_labels",
    list=Option(SOURCE, "Rows or identifiers from any tool: text, NPY or HDF5, or - for a pipe."),
    labels="The labels that the list was chosen from.",
    truth=replace(OPTIONS["truth"], help="The true labels.", group=MAIN),
)
def evaluate(
    call: Call, list: Data, labels: Data, truth: Data, **options: Unpack[EvaluateOptions]
) -> Later[Evaluation]:
    """Score a list of rows against true labels.

    It gives the FSR, precision, recall and F-score, overall and for each class, as JSON.
    """
    given = call.watch(read_labels(call.sources("labels"), unlabelled=inputs.markers(call), ids=call.source("ids")))
    true = call.watch(read_truth(call.sources("truth")[0], given, unlabelled=inputs.markers(call)))
    listed, selected = read_list(call.sources("list")[0], given, call.warn), np.zeros(len(given.codes), bool)
    selected[listed] = True
    labels = given.judged
    overall, by_class = measure(labels, given.as_judged(slice(None), true.codes), selected)
    if not overall.rows:
        raise InputError(f"No row has both a label in {given.taken} and a true label in {true.taken}; check both.")
    if unknown := len(listed) - overall.selected:
        text = "{rows:,} listed rows lack a label or a true label, and are not measured."
        call.warn(Message("truth_missing", text, rows=unknown))
    sizes, kept = labels.counts.tolist(), labels.count(selected & (given.codes != UNLABELLED)).tolist()
    per_class = [
        {"label": name, "rows": sizes[k], "selected": kept[k], **by_class[k].figures()}
        for k, name in enumerate(labels.names)
    ]
    counts = {"rows": len(selected), "labelled_rows": sum(sizes), "classes": len(sizes), "selected": len(listed)}
    call.write_reports(lambda: {**counts, **overall.figures(), "per_class": per_class, "inputs": call.inputs()}, "out")
    call.summary = lambda: Summary(
        f"{len(listed):,} of {len(selected):,} rows are listed: {describe_measured(overall)}."
    )
    return lambda: Evaluation(overall.fsr, 1 - overall.fsr, overall.recall, overall.f_score, per_class)
