"""Every option, declared once for Python and the command line. A command's signature says which it takes.

Options default to None, so that a method supplies its own default and can refuse one that is given in vain.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from spr_cli.api import kinds
from spr_cli.api.kinds import AMOUNT, CLOSED_SHARE, FILE, SHARE, SHEET, SOURCE, SWITCH, Kind, choice, number, whole

# A path, a column's name, a data frame or an array. They share no type that could be named without importing them all.
Data = Any
File = str | os.PathLike[str]
Files = File | Sequence[File]

GROUPS = MAIN, ANSWERS, INPUT, OUTPUT, LIMITS, METHOD, PUBLISHED, RUNNING = (
    "Options",
    "Your answers",
    "More about the input",
    "More output",
    "Limits, for a job that nobody watches",
    "The method",
    "The published methods",
    "Running",
)


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    group: str = MAIN
    many: bool = False  # may be repeated, or be a list
    formats: tuple[str, ...] = ()  # the extensions that an output may have, the default first
    negated: bool = False  # a switch that is on unless --no-NAME is typed
    short: str = ""


class Reading(TypedDict, total=False):
    target: Literal["classes", "tags", "numbers"] | None
    tolerance: float | None
    unlabelled: Sequence[object] | None
    delimiter: str | None
    encoding: str | None
    decimal: str | None


class Embedding(TypedDict, total=False):
    text: Data
    images: Data
    model: Files | None


class Working(Reading, Embedding, total=False):
    ids: Data
    skip_bad_rows: bool
    seed: int
    jobs: int | None
    memory: int | str | None


class Solving(TypedDict, total=False):
    keep: float | None
    penalty: Literal["group", "l1"] | None
    ridge: float | None
    dims: int | None
    intercept: bool | None
    pieces: bool | None


class Filtering(Solving, total=False):
    per_class: bool | None
    recipe: Literal["paper", "authors"] | None
    knockoff: Literal["random", "confident"] | None
    level: Literal["theorem", "plain"] | None
    relax: bool | None


class Voting(TypedDict, total=False):
    """The votes, and all that their consensus depends on."""

    votes: Data
    probs: Data
    groups: Data
    reference: Data
    reference_labels: Data


class Judging(Working, Voting, total=False):
    drop_outliers: bool
    assume: Literal["hard-rows", "class-noise"] | None
    scheduler: str | None


OPTIONS = {
    "features": Option(
        SOURCE, "The data: FILE, FILE:NAME, or - for standard input. Several files are read as one.", many=True
    ),
    "labels": Option(SOURCE, "Where the labels are, if they are not found beside the features."),
    "text": Option(SOURCE, "Embed this column of texts, and use that as the features."),
    "images": Option(SOURCE, "The same for a column of images or their paths, or a folder of images by class."),
    "q": Option(SHARE, "The ceiling on the share of wrong labels among the selected rows. Default: 0.1."),
    "ids": Option(SOURCE, "Your own identifier for each row, such as its path."),
    "out": Option(FILE, "Write here, and not to standard output."),
    "report": Option(FILE, "Write a .json report.", many=True, formats=(".json",)),
    "plot": Option(FILE, "Draw the result, as .png, .svg or .pdf.", formats=(".png", ".svg", ".pdf")),
    "show": Option(SOURCE, "Texts or images to display. Default: what is embedded, or a table's columns.", many=True),
    "size": Option(whole(1), "The number of rows.", short="-n"),
    "answers": Option(SHEET, "A filled sheet or a log that spr wrote. It knows what it proves.", ANSWERS, many=True),
    "verified": Option(
        SHEET, "A CSV of your own, for a uniform random sample. It proves the list.", ANSWERS, many=True
    ),
    "trusted": Option(SHEET, "Answers for any rows. They teach and are final, but prove nothing.", ANSWERS, many=True),
    "guarantee": Option(
        choice("confident", "expected"),
        "What a sample proves. confident, the default: this very list holds q. expected: q holds on average, "
        "which takes far fewer answers.",
        ANSWERS,
    ),
    "confidence": Option(
        number("SHARE", "from 0.5 to 0.999999, as 0.95 is for 95%", lambda x: 0.5 <= x <= 0.999999),
        "The confidence of a bound. Default: 0.95.",
        ANSWERS,
    ),
    "target": Option(choice("classes", "tags", "numbers"), "The kind of label, where the data leaves doubt.", INPUT),
    "tolerance": Option(
        number("X", "a number above 0", lambda x: x > 0),
        "For labels that are numbers: how far one may lie from the true one, and still be right.",
        INPUT,
    ),
    "votes": Option(
        SOURCE,
        "Several annotators' labels, in place of one label a row: a column for each annotator, or lines of row or id, "
        "annotator and label.",
        INPUT,
    ),
    "probs": Option(SOURCE, "Your own out-of-sample class probabilities, as a second opinion.", INPUT),
    "groups": Option(SOURCE, "A group for each row. The rows of a group do not vouch for each other.", INPUT),
    "reference": Option(SOURCE, "Earlier rows to learn from. Only the main input is judged.", INPUT, many=True),
    "reference_labels": Option(SOURCE, "The earlier rows' labels, if they are not found beside them.", INPUT),
    "model": Option(
        kinds.MODEL,
        "The model that embeds: a name on the Hugging Face hub, or a folder. "
        "Default: sentence-transformers/all-MiniLM-L6-v2 for texts, and facebook/dinov2-small for images.",
        INPUT,
    ),
    "truth": Option(SOURCE, "True labels, used only to measure the result.", INPUT),
    "unlabelled": Option(Kind("LABEL"), "A label that means 'no label', in place of -1 and -100.", INPUT, many=True),
    "skip_bad_rows": Option(
        SWITCH, "Leave out rows with NaN or infinity, failed rows of zeros, empty texts and bad images.", INPUT
    ),
    "delimiter": Option(kinds.DELIMITER, "What separates the cells of text files, such as ';' or tab.", INPUT),
    "encoding": Option(kinds.ENCODING, "The encoding of text files, such as shift_jis.", INPUT),
    "decimal": Option(kinds.DECIMAL, "The decimal mark of features in text files: '.' or ','.", INPUT),
    "scores": Option(
        FILE,
        "Write each row's p_clean and suggested label, as .csv, .parquet or .h5.",
        OUTPUT,
        formats=(".csv", ".parquet", ".h5", ".hdf5"),
    ),
    "invert": Option(SWITCH, "List the labelled rows that are not selected, most suspect first.", OUTPUT),
    "null": Option(SWITCH, "End each item of the list with a NUL, for xargs -0.", OUTPUT, short="-0"),
    "min_selected": Option(kinds.ROWS, "Reject the input if fewer rows are selected. Below 1, a share.", LIMITS),
    "max_noise": Option(CLOSED_SHARE, "Reject the input if more of its labels are estimated to be wrong.", LIMITS),
    "min_confidence": Option(
        number("SHARE", "a chance of at least 0 and below 1", lambda x: 0 <= x < 1),
        "Leave out the rows whose label is less likely than this. Default: 0.5.",
        METHOD,
    ),
    "per_class": Option(SWITCH, "Hold q in each class.", METHOD),
    "drop_outliers": Option(SWITCH, "Leave out the rows that are unlike all the rest.", METHOD),
    "assume": Option(
        choice("hard-rows", "class-noise"),
        "hard-rows, the default, allows for more errors on hard rows. class-noise takes errors to depend on the true "
        "class alone, and keeps more.",
        METHOD,
    ),
    "method": Option(
        choice("weighted", "knockoffs", "spr"), "The default method, or Knockoffs-SPR, or plain SPR.", PUBLISHED
    ),
    "keep": Option(SHARE, "The share of each class that SPR keeps. Default: 0.5.", PUBLISHED),
    "penalty": Option(choice("group", "l1"), "Penalise a row's error whole, the default, or by entry.", PUBLISHED),
    "ridge": Option(
        AMOUNT,
        "The ridge, in mean eigenvalues of the standardised features. Default: 0 with 20 rows a column or more, "
        "and otherwise 2 * columns / rows.",
        PUBLISHED,
    ),
    "dims": Option(whole(1), "Keep only this many principal components.", PUBLISHED),
    "intercept": Option(SWITCH, "Whether the fit has an intercept. By default it has.", PUBLISHED, negated=True),
    "pieces": Option(SWITCH, "Solve in parallel, in pieces of 10 classes of 75 rows.", PUBLISHED),
    "recipe": Option(choice("paper", "authors"), "Follow the paper, the default, or its authors' code.", PUBLISHED),
    "knockoff": Option(choice("random", "confident"), "Any other class, the default, or the likeliest.", PUBLISHED),
    "level": Option(choice("theorem", "plain"), "q(c - 2)/(2c) for c classes, the default, or q itself.", PUBLISHED),
    "relax": Option(
        SWITCH, "Whether the level rises until something is selected. By default it does.", PUBLISHED, negated=True
    ),
    "seed": Option(whole(0), "The seed of every random choice. Default: 0.", RUNNING),
    "jobs": Option(whole(1, 1024), "The cores to use. Default: all.", RUNNING),
    "memory": Option(kinds.MEMORY, "The memory budget, such as 4G.", RUNNING),
    "scheduler": Option(Kind("ADDRESS"), "Run the passes on a Dask cluster, such as tcp://HOST:8786.", RUNNING),
}
