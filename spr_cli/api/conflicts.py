"""The options that do not go together, checked before any data is read."""

from collections.abc import Iterator, Mapping
from typing import Any

from spr_cli.api.options import Filtering, Solving
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message, option

BY_METHOD = {
    "weighted": {"q", "min_confidence", "assume", "per_class", "probs", "groups", "votes", "reference", "max_noise"},
    "knockoffs": {"q", "probs", "groups", *Filtering.__annotations__},
    "spr": set(Solving.__annotations__),
}
FOR_THE_CONSENSUS = dict.fromkeys(("probs", "groups", "reference"), "votes")
NEEDS = {
    "select": {"guarantee": "verified", "confidence": "verified"},
    "certify": {"list": "labels", "ids": "labels", "unlabelled": "labels"},
    "draw": FOR_THE_CONSENSUS,
    "export": FOR_THE_CONSENSUS,
    "cv": {"test_labels": "test"},
    "": {"reference_labels": "reference"},
}
FOR_CLASSES = ("per_class", "probs", "votes", "reference", "map", "pieces", "conditions")
FOR_ALL_KINDS = {"method": "weighted", "noise": "symmetric", "assume": "hard-rows"}  # other values are for classes
EXCLUDES = {
    "votes": ("labels",),
    "text": ("images", "scheduler"),  # the embeddings lie in a temporary file, which no worker sees
    "images": ("scheduler",),
    "reference": ("groups", "probs"),
    "verified": ("level", "relax"),  # these say where a method cuts its own ranking
    "list": ("per_class",),
    "pieces": ("conditions",),
}


def check_conflicts(command: str, given: Mapping[str, Any]) -> None:
    _refuse(_conflicts(command, given), given)
    check_target(command, given, given.get("target", "numbers" if "tolerance" in given else "classes"))


def check_target(command: str, given: Mapping[str, Any], kind: str) -> None:
    if kind == "classes":
        return
    if command in ("cv", "knockoffs") or (command, kind) == ("path", "tags"):
        text = "spr {command} does not take labels that are {labels}; spr select does."
        raise InputError.of("option_conflict", text, command=command, labels=kind)
    unfit = [name for name in FOR_CLASSES if name in given]
    unfit += [name for name, usual in FOR_ALL_KINDS.items() if given.get(name, usual) != usual]
    _refuse(((name, f"to labels that are {kind}", "") for name in unfit), given)


def _refuse(conflicts: Iterator[tuple[str, str, str]], given: Mapping[str, Any]) -> None:
    for name, where, way_out in conflicts:
        text = "{name} does not apply {where}; leave it out{way_out}."
        named = option(name, given[name] if isinstance(given[name], bool) else "")
        raise InputError.of("option_conflict", text, name=named, where=where, way_out=way_out)


def _words(template: str, **fields: object) -> Message:
    return Message("option_conflict", template, **fields)


def _conflicts(command: str, given: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """An option, where it does not apply, and any other way out."""
    for name, needed in (NEEDS[""] | NEEDS.get(command, {})).items():
        if name in given and needed not in given and not (needed == "verified" and "answers" in given):
            yield name, _words("without {needed}", needed=option(needed)), ", or add that"
    for other, names in EXCLUDES.items():
        for name in names if other in given else ():
            if name in given:
                yield name, _words("with {other}", other=option(other)), ""
    if "tolerance" in given and given.get("target", "numbers") != "numbers":
        yield "tolerance", _words("to {option.target:{target}}", target=given["target"]), ""
    if command in ("select", "knockoffs", "path"):
        yield from _of_method(given.get("method", {"select": "weighted", "path": "spr"}.get(command, command)), given)
    if "model" in given and command != "cv" and not given.keys() & {"text", "images"}:
        yield "model", _words("without {option.text} or {option.images}"), ", or add one of those"
    classifier = given.get("classifier", "ridge")
    if "model" in given and classifier == "knn":
        yield "model", _words("to {option.classifier:knn}, which is no linear model"), ""
    if "residuals" in given and classifier != "ridge":
        yield "residuals", _words("to {option.classifier:{name}}, which is no least-squares fit", name=classifier), ""
    if "map" in given and given.get("noise", "pair") != "pair":
        yield "map", f"to {given['noise']} noise", _words(", or use {option.noise:pair}")


def _of_method(method: str, given: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    # A sample cuts any method's ranking.
    proved = {"q", "min_confidence", "per_class"} if given.keys() & {"verified", "answers"} else set()
    for name in given:
        owners = [other for other, known in BY_METHOD.items() if name in known]
        if owners and method not in owners and name not in proved:
            yield name, f"to the {method} method", _words(", or set {option.method} to {to}", to=" or ".join(owners))
        if given.get("recipe") == "authors" and owners and name not in {"recipe", "pieces", "probs", "groups", *proved}:
            yield name, _words("to {option.recipe:authors}, which has its own settings"), ""
    confident = given.get("knockoff") == "confident" or given.get("recipe") == "authors"
    if "probs" in given and method == "knockoffs" and not confident:
        yield "probs", "to random knockoffs", _words(", or add {option.knockoff:confident} or {option.recipe:authors}")
    if "scheduler" in given and method != "weighted" and "pieces" not in given:
        yield "scheduler", "to a path of the whole input", _words(", or add {option.pieces}")
