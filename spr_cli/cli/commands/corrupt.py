"""`spr corrupt`: can I have labels with known noise, to try this on?"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from spr_cli.cli import options
from spr_cli.cli.options import closed_share, share, value
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message

OTHER_TRUTH = "The input's labels are taken as true, yet its true_labels differ; --labels :true_labels uses those."


def command(
    *,
    data: options.Data,
    rate: Annotated[
        float, share("--rate", "The share of labels to change. With --map, within the classes moved.", closed_share)
    ],
    out: Annotated[Path, options.file("--out", "The HDF5 file to write.")],
    noise: Annotated[
        Literal["symmetric", "pair", "cyclic", "instance"] | None,
        value(
            "--noise",
            "KIND",
            "Where a label moves: symmetric, to any other class; pair, to the class with the nearest mean; "
            "cyclic, to the next class; instance, to the other class nearest the row, most often on rows near a "
            "border.  [default: symmetric, or pair with --map]",
        ),
    ] = None,
    pairs: Annotated[
        list[str] | None, value("--map", "FROM:TO,...", "The pairs of pair noise; other classes stay. May be repeated.")
    ] = None,
    seed: options.Seed = 0,
    resources: options.Resources,
) -> None:
    """Copy a data set, with known label noise.

    The copy holds features, labels (the noisy ones) and true_labels (those of the input).

    \b
      spr corrupt feats.h5 --noise symmetric --rate 0.4 --out noisy.h5
      spr corrupt feats.h5 --map cat:dog,dog:cat,truck:car --rate 0.3 --out noisy.h5
    """
    from spr_cli.cli.session import Session
    from spr_cli.data import read_truth
    from spr_cli.reports import hdf5
    from spr_cli.reports.noisy_copy import write_noisy_copy
    from spr_cli.runs.corrupt import run_corrupt

    noise = noise or ("pair" if pairs else "symmetric")
    if pairs and noise != "pair":
        raise InputError(f"--map does not apply to {noise} noise; leave it out, or use --noise pair.")
    with Session(resources, seed) as session:
        output = session.output(out, "--out", hdf5.SUFFIXES)
        dataset = session.open(data)
        with suppress(InputError):  # most files have no true_labels
            if (
                not data.labels
                and (read_truth(":true_labels", dataset).codes != dataset.stored_labels)[dataset.index].any()
            ):
                session.warn(Message("other_truth", OTHER_TRUTH))
        codes = run_corrupt(dataset, noise, rate, pairs, session)
        with output.binary() as file:
            write_noisy_copy(file, dataset, codes, {"noise": noise, "rate": rate, "seed": str(seed)}, session.runner)
        session.publish()
        wrong, total = int((codes != dataset.stored_labels).sum()), len(dataset.index)
        session.say(
            f"Changed {wrong:,} of {total:,} labels ({wrong / total:.1%}) by {noise} noise, and wrote {out}.",
            f"Read {dataset.taken}.",
        )
