"""The comparison as Markdown tables and a plot. Every figure is a mean over the seeds."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

Results = dict[str, dict[str, list[dict]]]  # noise, then arm, then one saved run for each seed

ALL_ROWS, LOOP, CLEAN_ROWS, LONG_CLEAN = "All rows", "The loop", "Clean rows", "Clean rows, as many steps"
BASELINES = (ALL_ROWS, CLEAN_ROWS, LONG_CLEAN)
COLOURS = ("#888888", "#0072b2", "#000000", "#e69f00", "#009e73")


def series(runs: list[dict], name: str) -> np.ndarray:
    """A figure by seed and epoch, with NaN where there is none."""
    return np.array([[figures[name] for figures in run["rounds"]] for run in runs], dtype=float)


def won_back(accuracy: float, all_rows: float, clean_rows: float) -> float:
    """The share that is regained of the accuracy that the noise cost; NaN if it cost none."""
    return (accuracy - all_rows) / (clean_rows - all_rows) if clean_rows > all_rows else np.nan


def cell(value: float, style: str) -> str:
    return "–" if np.isnan(value) else format(value, style)


def at_best_epoch(runs: list[dict]) -> np.ndarray:
    """Each seed's test accuracy at the epoch that agrees best with the held-out noisy labels."""
    return series(runs, "accuracy")[np.arange(len(runs)), series(runs, "held_out_accuracy").argmax(axis=1)]


def accuracy_lines(arms: dict[str, list[dict]]) -> list[list[str]]:
    plain = series(arms[ALL_ROWS], "accuracy")
    floor, ceiling = at_best_epoch(arms[ALL_ROWS]), series(arms[CLEAN_ROWS], "accuracy")[:, -1]
    accuracy = {
        f"{ALL_ROWS}, last epoch": plain[:, -1],
        f"{ALL_ROWS}, best epoch": floor,
        f"{ALL_ROWS}, best by the test labels": plain.max(axis=1),
    } | {arm: series(runs, "accuracy")[:, -1] for arm, runs in arms.items() if arm != ALL_ROWS}
    return [
        [
            arm,
            f"{values.mean():.1%}",
            ", ".join(f"{100 * value:.1f}" for value in values),
            # An arm with fewer seeds is held against those seeds alone.
            cell(won_back(values.mean(), floor[: len(values)].mean(), ceiling[: len(values)].mean()), "z.0%"),
        ]
        for arm, values in accuracy.items()
    ]


def list_lines(arms: dict[str, list[dict]]) -> list[list[str]]:
    lines = []
    for arm, runs in arms.items():
        if arm not in BASELINES:
            fsr = series(runs, "fsr")[:, runs[0]["recipe"]["warm_up"] - 1 :].mean(axis=0)
            last = [series(runs, name)[:, -1].mean() for name in ("estimated_fsr", "recall", "worst_class_recall")]
            lines.append([arm, *(cell(value, ".3f") for value in (fsr.mean(), fsr.max(), fsr[-1], *last))])
    return lines


def markdown(header: list[str], lines_by_noise: dict[str, list[list[str]]]) -> str:
    body = [["" if i else noise, *line] for noise, lines in lines_by_noise.items() for i, line in enumerate(lines)]
    header = ["Noise", "Trained on", *header]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def tables(results: Results) -> str:
    accuracy = markdown(
        ["Test accuracy", "By seed", "Won back"],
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
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def draw_noise(arms: dict[str, list[dict]], q: float, above: Axes, below: Axes) -> None:
    drawn = {arm: runs for arm, runs in arms.items() if arm != LONG_CLEAN}  # its epochs are more, and shorter
    for (arm, runs), colour in zip(drawn.items(), COLOURS, strict=False):
        warm_up, epochs = runs[0]["recipe"]["warm_up"], np.arange(1, len(runs[0]["rounds"]) + 1)
        shown, style = epochs >= warm_up, {"color": colour, "linestyle": "--" if warm_up > 1 else "-"}
        above.plot(epochs[shown], series(runs, "accuracy").mean(axis=0)[shown], label=arm, **style)
        if arm not in BASELINES:
            below.plot(epochs[shown], series(runs, "fsr").mean(axis=0)[shown], **style)
    below.axhline(q, color="black", linestyle=":", linewidth=1)
    below.annotate("q", (1, q), xycoords=("axes fraction", "data"), va="center")
    below.set(xlabel="Epoch", ylim=(0, None))
    below.xaxis.set_major_locator(MaxNLocator(integer=True))
    above.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for panel in (above, below):
        panel.spines[["top", "right"]].set_visible(False)
