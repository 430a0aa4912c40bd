"""The comparison as Markdown tables and a plot. Every figure is a mean over the seeds."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

Results = dict[str, dict[str, list[dict]]]  # noise, then arm, then one saved run for each seed

ALL_ROWS, CLEAN_ROWS = "All rows", "Clean rows"
COLOURS = ("#888888", "#cc79a7", "#009e73", "#e69f00", "#0072b2", "#000000", "#e69f00", "#0072b2")


def series(runs: list[dict], name: str) -> np.ndarray:
    """A figure by seed and epoch, with NaN where there is none."""
    return np.array([[figures[name] for figures in run["rounds"]] for run in runs], dtype=float)


def won_back(accuracy: float, all_rows: float, clean_rows: float) -> float:
    """The share that is regained of the accuracy that the noise cost; NaN if it cost none."""
    return (accuracy - all_rows) / (clean_rows - all_rows) if clean_rows > all_rows else np.nan


def cell(value: float, style: str) -> str:
    return "–" if np.isnan(value) else format(value, style)


def accuracy_lines(arms: dict[str, list[dict]]) -> list[list[str]]:
    accuracy = {arm: series(runs, "accuracy") for arm, runs in arms.items()}
    last = {arm: values[:, -1].mean() for arm, values in accuracy.items()}
    best = {arm: values.max(axis=1).mean() for arm, values in accuracy.items()}
    return [
        [
            arm,
            f"{last[arm]:.1%}",
            *([f"{accuracy[arm][:, -1].std(ddof=1):.1%}"] if len(runs) > 1 else []),
            cell(won_back(last[arm], last[ALL_ROWS], last[CLEAN_ROWS]), "z.0%"),
            f"{best[arm]:.1%}",
            cell(won_back(best[arm], best[ALL_ROWS], best[CLEAN_ROWS]), "z.0%"),
            f"{np.mean([run['cpu_seconds'] for run in runs]):.0f}",
        ]
        for arm, runs in arms.items()
    ]


def list_lines(arms: dict[str, list[dict]]) -> list[list[str]]:
    lines = []
    for arm, runs in arms.items():
        if arm not in (ALL_ROWS, CLEAN_ROWS):
            fsr = series(runs, "fsr")[:, runs[0]["recipe"]["warm_up"] - 1 :].mean(axis=0)
            last = [series(runs, name)[:, -1].mean() for name in ("estimated_fsr", "recall", "worst_class_recall")]
            lines.append([arm, *(cell(value, ".3f") for value in (fsr.mean(), fsr.max(), fsr[-1], *last))])
    return lines


def markdown(header: list[str], lines_by_noise: dict[str, list[list[str]]]) -> str:
    body = [["" if i else noise, *line] for noise, lines in lines_by_noise.items() for i, line in enumerate(lines)]
    header = ["Noise", "Trained on", *header]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def tables(results: Results) -> str:
    several_seeds = any(len(arms[ALL_ROWS]) > 1 for arms in results.values())
    last = ["Last accuracy", "Its standard deviation"] if several_seeds else ["Last accuracy"]
    accuracy = markdown(
        [*last, "Won back, last", "Best accuracy", "Won back, best", "CPU seconds"],
        {noise: accuracy_lines(arms) for noise, arms in results.items()},
    )
    lists = markdown(
        ["Mean FSR", "Highest FSR", "Last FSR", "Its estimate", "Recall", "Worst class's recall"],
        {noise: list_lines(arms) for noise, arms in results.items()},
    )
    return f"{accuracy}\n\n{lists}"


def draw(results: Results, q: float, path: Path) -> None:
    figure = Figure((10, 6.2), dpi=100, layout="constrained")
    panels = figure.subplots(2, len(results), sharex=True, squeeze=False)
    for (noise, arms), (above, below) in zip(results.items(), panels.T, strict=True):
        draw_noise(arms, q, above, below)
        above.set_title(f"{noise} noise")
    panels[0, 0].set_ylabel("Test accuracy")
    panels[1, 0].set_ylabel("Measured FSR")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def draw_noise(arms: dict[str, list[dict]], q: float, above: Axes, below: Axes) -> None:
    for (arm, runs), colour in zip(arms.items(), COLOURS, strict=False):
        warm_up, epochs = runs[0]["recipe"]["warm_up"], np.arange(1, len(runs[0]["rounds"]) + 1)
        shown, style = epochs >= warm_up, {"color": colour, "linestyle": "--" if warm_up > 1 else "-"}
        above.plot(epochs[shown], series(runs, "accuracy").mean(axis=0)[shown], label=arm, **style)
        if arm not in (ALL_ROWS, CLEAN_ROWS):
            below.plot(epochs[shown], series(runs, "fsr").mean(axis=0)[shown], **style)
    below.axhline(q, color="black", linestyle=":", linewidth=1)
    below.annotate("q", (1, q), xycoords=("axes fraction", "data"), va="center")
    below.set(xlabel="Epoch", ylim=(0, None))
    below.xaxis.set_major_locator(MaxNLocator(integer=True))
    above.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for panel in (above, below):
        panel.spines[["top", "right"]].set_visible(False)
