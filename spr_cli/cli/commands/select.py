"""`spr select`: which rows can I train on?"""

from typing import TYPE_CHECKING

from spr_cli.cli import options
from spr_cli.cli import select_options as own
from spr_cli.cli.commands import audit
from spr_cli.errors import InputError

if TYPE_CHECKING:
    from spr_cli.cli.session import Session
    from spr_cli.methods.registry import Method
    from spr_cli.sources import Dataset


def command(
    sources: options.Sources,
    q: own.Q = None,
    method: own.Method = "weighted",
    labels: options.LabelsSource = None,
    truth: options.Truth = None,
    verified: audit.Verified = None,
    confidence: audit.Confidence = None,
    unlabelled: options.Unlabelled = None,
    skip_bad_rows: options.SkipBadRows = False,
    invert: own.Invert = False,
    ids: options.Ids = None,
    null: options.Null = False,
    out: own.Out = None,
    scores: own.Scores = None,
    reports: own.Reports = None,
    min_selected: own.MinSelected = None,
    max_noise: own.MaxNoise = None,
    min_confidence: own.MinConfidence = None,
    assume: own.Assume = None,
    per_class: own.PerClass = False,
    knockoff: own.Knockoff = None,
    level: own.Level = None,
    no_relax: own.NoRelax = False,
    keep: own.Keep = None,
    penalty: own.Penalty = None,
    ridge: own.Ridge = None,
    dims: own.Dims = None,
    no_intercept: own.NoIntercept = False,
    pieces: own.Pieces = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Print the rows whose labels you can train on.

    The list has one index a line, counted from 0. Exit status 3 means that nothing can be selected at this q.

    \b
      spr select feats.h5 --q 0.1 > clean.txt
      spr select x.npy --labels y.csv --out clean.txt --report report.html
      spr select dump/part-*.h5 --invert | head
    """
    from spr_cli.cli.select_files import SelectFiles
    from spr_cli.cli.session import Session
    from spr_cli.cli.summary import summarise
    from spr_cli.methods.registry import choose_method
    from spr_cli.runs.select import SelectionRun
    from spr_cli.sources import read_ids

    given = {
        "q": q,
        "min_confidence": min_confidence,
        "assume": assume,
        "per_class": per_class or None,
        "knockoff": knockoff,
        "level": level,
        "relax": False if no_relax else None,
        "keep": keep,
        "penalty": penalty,
        "ridge": ridge,
        "dims": dims,
        "intercept": False if no_intercept else None,
        "pieces": pieces or None,
    }
    if verified is not None:
        from spr_cli.cli.verified import verified_method
    elif confidence is not None:
        raise InputError("--confidence applies only with --verified SHEET; add that, or leave it out.")
    proving = None if verified is None else verified_method(method, given, confidence)
    chosen = proving or choose_method(method, given, own.flag)
    if max_noise is not None and method != "weighted":
        raise InputError(f"--max-noise does not apply to the {method} method, which gives no estimate; leave it out.")
    if scheduler is not None and method != "weighted" and not pieces:
        raise InputError(f"A cluster runs the {method} method only in pieces; add --pieces, or leave out --scheduler.")

    with Session(quiet=quiet, jobs=jobs, memory=memory, scheduler=scheduler) as session:
        files = SelectFiles(session, out, scores, reports or (), invert, null)
        session.protect(truth, ids)

        dataset = session.open(sources, labels, unlabelled, skip_bad_rows)
        true_codes = session.truth(truth, dataset, unlabelled)
        row_ids = None if ids is None else read_ids(ids, dataset, session.warn)
        if row_ids is not None:
            session.warn(*files.list_format.check(row_ids, dataset.index))
        if proving and verified is not None:
            chosen = proving.with_sheet(session, verified, dataset)

        if penalty == "l1":
            _announce_slow_path(session, dataset, chosen)
        decision = chosen.decide(dataset.rows, dataset.labels, seed, session.runner)
        session.warn(*decision.warnings)
        inputs: dict[str, object] = {"sources": sources, "labels": labels, "truth": truth, "ids": ids}
        run = SelectionRun(
            dataset=dataset,
            method=chosen,
            decision=decision,
            seed=seed,
            truth=true_codes,
            ids=row_ids,
            inputs=inputs | {"verified": verified, "unlabelled": unlabelled, "skip_bad_rows": skip_bad_rows},
            command=session.command,
            warnings=tuple(session.warnings),
            max_noise=max_noise,
            min_selected=min_selected,
        )

        files.publish(run)
        if not quiet:
            summarise(run, session)


def _announce_slow_path(session: "Session", dataset: "Dataset", method: "Method") -> None:
    from spr_cli.methods.published.path.solve import slow_warning

    if slow := slow_warning(dataset.rows.shape, dataset.labels.classes, method.settings.path):
        session.warn(slow)
