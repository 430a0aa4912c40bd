"""`select`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from spr_cli.api.calls import Array, for_all_rows, given, running, sheets
from spr_cli.api.display import DataFrame, as_frame, one_line, percent
from spr_cli.api.reference import open_batch
from spr_cli.core.arrays import Answers, Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.data import groups_from_array
from spr_cli.data.probabilities import probabilities_from_array
from spr_cli.ranking.consensus.quality import AnnotatorQuality
from spr_cli.runs.consensus_dataset import ConsensusDataset
from spr_cli.runs.reference import check_options
from spr_cli.runs.select import run_select
from spr_cli.runs.select_settings import select_settings


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows to train on. Indices and per-row arrays refer to the input as it was given."""

    indices: Ints  # ascending
    selected: Mask
    undecided: Mask  # labelled, but in a class too small to judge, or one that `reference` cannot speak for
    suspects: Ints  # the labelled rows that were not selected, most suspect first
    p_clean: Floats | None  # NaN for a row that was not judged
    suggested_label: NDArray[Any] | None  # in the labels' own values
    estimated_fsr: float | None
    estimated_noise_rate: float | None
    assumption: str
    warnings: tuple[str, ...]
    basis: str = "estimated"  # or the guarantee that `verified` gives: "expected" or "confident"
    upper_bound: float | None = None  # with `verified`: on the share of wrong labels in this list, at `confidence`
    consensus: NDArray[Any] | None = None  # with `votes`: the labels that were judged, in the votes' own values
    annotators: tuple[AnnotatorQuality, ...] = ()
    outliers: Mask | None = None  # with `drop_outliers`, the labelled rows that were left out

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input, and the columns that the method gives."""
        names = ("selected", "undecided", "p_clean", "suggested_label", "consensus")
        return as_frame("row", **{name: getattr(self, name) for name in names}, outlier=self.outliers)

    def __repr__(self) -> str:
        return one_line(
            self,
            f"{len(self.indices):,} of {len(self.selected):,} rows selected",
            percent("estimated FSR", self.estimated_fsr),
            percent("upper bound", self.upper_bound),
            percent("estimated noise rate", self.estimated_noise_rate),
            None if self.basis == "estimated" else f"{self.basis} guarantee",
        )


def select(
    features: Array,
    labels: Array = None,
    q: float | None = None,
    *,
    votes: Array = None,
    verified: Answers | Sequence[Answers] | None = None,
    guarantee: Literal["confident", "expected"] | None = None,
    confidence: float | None = None,
    trusted: Answers | Sequence[Answers] | None = None,
    groups: Array = None,
    reference: tuple[Array, Array] | None = None,
    probs: Array = None,
    drop_outliers: bool = False,
    max_noise: float | None = None,
    min_selected: float | None = None,
    method: Literal["weighted", "knockoffs", "spr"] = "weighted",
    min_confidence: float | None = None,
    assume: Literal["hard-rows", "class-noise"] | None = None,
    per_class: bool | None = None,
    recipe: Literal["paper", "authors"] | None = None,
    knockoff: Literal["random", "confident"] | None = None,
    level: Literal["theorem", "plain"] | None = None,
    relax: bool | None = None,
    keep: float | None = None,
    penalty: Literal["group", "l1"] | None = None,
    ridge: float | None = None,
    dims: int | None = None,
    intercept: bool | None = None,
    pieces: bool | None = None,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    memory: int | None = None,
) -> Selection:
    """Select the rows whose labels you can train on, as `spr select` does.

    Args:
        features: n rows of numbers: an array, a memory map, an h5py data set, a data frame or a CPU tensor.
        labels: a number or a name for each row.
        q: the ceiling on the share of wrong labels among the selected rows; 0.1 unless given.
        votes: several annotators' labels, in place of `labels`: an array of rows by annotators, or a data frame with a
            column for each, or with the columns `row`, `annotator` and `label`. Their consensus is judged.
        verified: the true labels of a uniform random sample, as `{row: label}` or the path of a sheet.
        guarantee: what `verified` proves. "confident", the default: this list holds q, at `confidence`.
            "expected": q holds on average, from far fewer answers.
        confidence: of that guarantee, and of `upper_bound`; 0.95 unless given.
        trusted: true labels of any rows, in the forms of `verified`, or a list of such. They teach and are final.
        probs: your own out-of-sample class probabilities, as a second opinion: a column for each class, named for it
            or in the order of the sorted labels.
        groups: a group for each row, such as its video. The rows of a group do not vouch for each other.
        reference: the features and the labels of earlier rows, to learn from. Only `features` are then judged.
        drop_outliers: never select a row that is unlike all the rest.
        max_noise: reject the input if more of all its labels are estimated to be wrong.
        min_selected: reject the input if fewer rows pass. Below 1, a share of the labelled rows.
        method: the weighted knockoff filter, or one of the two published methods.
        min_confidence: weighted only. No row with a lower `p_clean` is selected; 0.5 unless given.
        assume: weighted only. "class-noise" takes errors to depend on the true class alone, and keeps more.
        per_class: hold q within each class.
        recipe, knockoff, level, relax: as for `knockoffs`, and only with that method.
        keep, penalty, ridge, dims, intercept, pieces: likewise, and also with the method "spr".
        unlabelled: the labels that mean "no label", in place of -1 and -100.
        skip_bad_rows: leave out the rows that hold NaN or infinity, and rows of zeros among dense rows.
        seed: of every random choice.
        jobs, memory: the cores to use, and the memory budget in bytes.

    Raises:
        InputError: for bad input, or an option that the method does not have.
        NothingSelected: if no list holds q. An empty list is never returned.
        InputRejected: if `max_noise` or `min_selected` is broken.

    Example:
        >>> kept = select(features, labels, q=0.1).indices
        >>> clean_features, clean_labels = features[kept], labels[kept]
    """
    options = given(q=q, guarantee=guarantee, confidence=confidence, max_noise=max_noise, min_selected=min_selected)
    options |= given(drop_outliers=drop_outliers)
    options |= given(min_confidence=min_confidence, assume=assume, per_class=per_class)
    options |= given(recipe=recipe, knockoff=knockoff, level=level, relax=relax, keep=keep)
    options |= given(penalty=penalty, ridge=ridge, dims=dims, intercept=intercept, pieces=pieces)
    settings = select_settings(method, verified=bool(sheets(verified)), **options)
    with running(seed, jobs, memory) as call:
        if reference is None:
            opened, earlier = call.open(features, labels, unlabelled, skip_bad_rows, votes), None
        else:
            check_options(settings.method, votes=votes, groups=groups, probs=probs)
            opened, earlier = open_batch((features, labels), reference, unlabelled, skip_bad_rows, call)
        names = None if groups is None else groups_from_array(groups, opened.stored_rows)
        second = None if probs is None else probabilities_from_array(probs, opened)
        call.warn(*second.warnings if second else ())
        run = run_select(
            opened,
            settings,
            call,
            trusted=sheets(trusted),
            verified=sheets(verified),
            groups=names,
            reference=earlier,
            probs=second,
        )
    if run.failure:
        raise run.failure
    dataset, decision, suggested = run.dataset, run.decision, None
    if decision.suggested is not None:
        codes = np.where(decision.undecided, UNLABELLED, decision.suggested.astype(np.int32))
        suggested = dataset.given.as_stored(for_all_rows(dataset, codes, UNLABELLED))
    return Selection(
        indices=dataset.index[decision.selected].astype(np.int64),
        selected=for_all_rows(dataset, decision.selected, False),
        undecided=for_all_rows(dataset, decision.undecided_by_method, False),
        suspects=dataset.index[run.rejected()].astype(np.int64),
        p_clean=None if decision.p_clean is None else for_all_rows(dataset, decision.p_clean, np.nan),
        suggested_label=suggested,
        estimated_fsr=decision.estimated_fsr,
        estimated_noise_rate=decision.estimated_noise_rate,
        assumption=decision.assumption,
        outliers=None if decision.outliers is None else for_all_rows(dataset, decision.outliers, False),
        basis=run.basis,
        upper_bound=run.proof.upper_bound if run.proof else None,
        warnings=call.texts(),
        consensus=None if votes is None else dataset.given.as_stored(dataset.stored_labels),
        annotators=dataset.annotators if isinstance(dataset, ConsensusDataset) else (),
    )
