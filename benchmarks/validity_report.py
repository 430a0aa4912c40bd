"""The validity study's runs, as a summary, tables and a plot.

Run alone, it prints the tables of a study's summary, of which docs/evidence.md shows the first:

    python benchmarks/validity_report.py docs/validity.csv
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np

LEVELS = (0.02, 0.05, 0.1, 0.2)
FIELDS = ("data", "group", "setting", "method", "seed", "q", "selected", "fsr", "recall", "class_recall")
TABLE_LEVEL = 0.1
TITLES = {"weighted": "default", "knockoffs": "Knockoffs-SPR", "spr": "SPR", "cleanlab": "cleanlab"}
MADE, PEOPLE, UNSEEN = "class noise", "people's labels", "noise that follows the features, or outvotes the truth"
COLOURS = {MADE: "#2166ac", PEOPLE: "#e08214", UNSEEN: "#888888"}


@dataclass(frozen=True)
class Line:
    data: str
    group: str
    setting: str
    method: str
    q: float | None
    runs: int
    fsr: float
    fsr_error: float
    over_q: float  # for a method with no level, over TABLE_LEVEL
    empty: float
    recall: float
    worst_class_recall: float
    class_recall: str  # with a long tail, from the largest class to the smallest

    @property
    def name(self) -> str:
        return f"{self.data}, {self.setting}"

    @property
    def over_level(self) -> bool:
        return self.fsr > (self.q or TABLE_LEVEL)

    @property
    def kind(self) -> str:
        return PEOPLE if self.group == "people" else UNSEEN if self.group in ("instance", "outvoted") else MADE


def summarise(log: Path) -> list[Line]:
    runs = defaultdict(list)
    with log.open(newline="") as file:
        for run in csv.DictReader(file):
            q = float(run["q"]) if run["q"] else None
            by_class = [float(share) for share in run["class_recall"].split()]
            figures = float(run["fsr"]), run["selected"] == "0", float(run["recall"]), min(by_class)
            runs[run["data"], run["group"], run["setting"], run["method"], q].append((figures, by_class))
    lines = []
    for key, repeats in runs.items():
        figures, by_class = zip(*repeats, strict=True)
        classes = max(map(len, by_class))  # a run can lack a class that had no clean row
        class_recall = np.mean([shares for shares in by_class if len(shares) == classes], axis=0)
        fsr, *others = np.transpose(figures)
        error = fsr.std(ddof=1) / np.sqrt(len(fsr)) if len(fsr) > 1 else np.nan
        means = fsr.mean(), error, np.mean(fsr > (key[-1] or TABLE_LEVEL)), *np.mean(others, axis=1)
        rounded = (round(float(value), 4) for value in means)
        lines.append(Line(*key, len(fsr), *rounded, " ".join(f"{share:.2f}" for share in class_recall)))
    return lines


def write_summary(lines: list[Line], path: Path) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([[field.name for field in fields(Line)], *map(astuple, lines)])


def read_summary(path: Path) -> list[Line]:
    with path.open(newline="") as file:
        _, *records = csv.reader(file)
    return [
        Line(data, group, setting, method, float(q) if q else None, int(runs), *map(float, figures), class_recall)
        for data, group, setting, method, q, runs, *figures, class_recall in records
    ]


def tables(lines: list[Line]) -> str:
    """Markdown: how many settings hold q, then each kind of labels at TABLE_LEVEL."""
    kinds = {kind: some for kind in COLOURS if (some := [line for line in lines if line.kind == kind])}
    methods = [method for method in TITLES if any(line.method == method for line in lines)]
    parts = [_counts_table(kinds, methods)]
    for kind, some in kinds.items():
        parts += [f"### {_capital(kind)}", _settings_table(some, methods)]
    return "\n\n".join(parts)


def _counts_table(kinds: dict[str, list[Line]], methods: list[str]) -> str:
    columns = {_capital(TITLES[method]): (method, (TABLE_LEVEL, None)) for method in methods}
    if "weighted" in methods:
        columns["Default, at all four q"] = "weighted", LEVELS

    def holding(lines: list[Line], method: str, levels: tuple[float | None, ...]) -> int:
        own = [line for line in lines if line.method == method and line.q in levels]
        return len({line.name for line in own} - {line.name for line in own if line.over_level})

    body = (
        [_capital(kind), len({line.name for line in some}), *(holding(some, *column) for column in columns.values())]
        for kind, some in kinds.items()
    )
    return _markdown(["Labels", "Settings", *columns], body)


def _settings_table(lines: list[Line], methods: list[str]) -> str:
    columns = [
        (method, figure)
        for method in methods
        for figure in (("FSR", "recall", "runs over q") if method == "weighted" else ("FSR", "recall"))
    ]
    cells = defaultdict(dict)
    for line in lines:
        if line.q in (TABLE_LEVEL, None):
            fsr = "–" if line.empty == 1 else f"**{line.fsr:.3f}**" if line.over_level else f"{line.fsr:.3f}"
            figures = {"FSR": fsr, "recall": f"{line.recall:.2f}", "runs over q": f"{line.over_q:.0%}"}
            cells[line.name] |= {(line.method, figure): cell for figure, cell in figures.items()}
    header = ["Setting", *(f"{_capital(TITLES[method])} {figure}" for method, figure in columns)]
    return _markdown(header, ([name, *(row.get(column, "") for column in columns)] for name, row in cells.items()))


def _markdown(header: list[str], body: Iterable[list[object]]) -> str:
    head, *rows = (f"| {' | '.join(map(str, cells))} |" for cells in (header, *body))
    return "\n".join([head, "|---|" + "--:|" * (len(header) - 1), *rows])


def _capital(text: str) -> str:
    return text if text == "cleanlab" else text[0].upper() + text[1:]


def plot(lines: list[Line], path: Path) -> None:
    """One line for each setting. A method with no level gives the same list for every q."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    figure = Figure((11, 4.2), dpi=110, layout="constrained")
    for axes, (method, title) in zip(figure.subplots(1, len(TITLES), sharey=True), TITLES.items(), strict=True):
        curves = defaultdict(list)
        for line in lines:
            if line.method == method:
                curves[line.data, line.setting, line.kind] += [line.fsr] * (1 if line.q else len(LEVELS))
        axes.fill_between(LEVELS, LEVELS, 1, color="#fbe9e7", linewidth=0)
        for (*_, kind), fsr in curves.items():
            axes.plot(LEVELS, fsr, color=COLOURS[kind], linewidth=1, alpha=0.75)
        axes.plot(LEVELS, LEVELS, "k--", linewidth=1.5)
        axes.set(title=title, xlabel="q", xticks=LEVELS, xlim=(LEVELS[0], LEVELS[-1]), ylim=(0, 0.45))
        axes.set_xticklabels([f"{q:g}"[1:] for q in LEVELS])
    figure.axes[0].set_ylabel("mean FSR (shaded: over q)")
    keys = [Line2D([], [], color=colour, label=kind) for kind, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("summary", type=Path, help="the validity.csv of a study")
    print(tables(read_summary(parser.parse_args().summary)))
