"""What a script can rely on: flags, exit statuses, columns, JSON keys and Python names.

To pin a release, run this file at its commit, with a new folder beside it as the argument. That records the surface,
and keeps the files that the release wrote.
"""

import contextlib
import csv
import dataclasses
import inspect
import json
import shlex
import shutil
import sys
import tempfile
import typing
from pathlib import Path

import h5py
import numpy as np
from pyarrow import parquet

import spr_cli
from spr_cli.cli.app import build_app

STORED = """
data.h5 list.txt list.npy list.h5 named.h5 scores.csv scores.h5 scores.parquet select.json answered.csv fixes.csv
model.npz model.h5 export.h5 export.npz export.parquet export.csv export.jsonl
"""
RUNS = """
select data.h5 --out list.txt --scores scores.csv --report select.json
select data.h5 --out list.npy --scores scores.h5
select data.h5 --out list.h5 --truth :true_labels --report measured.json
select data.h5 more.h5 --ids :ids --out ids.h5 --scores shards.csv
select data.h5 --method spr --report spr.json
select data.h5 --method knockoffs --report published.json
select data.h5 --q 0.0001 --report refused.json
select data.h5 --max-noise 0.01
select data.h5 --min-selected 0.99
select data.h5 --q 10
select absent.h5
audit draw data.h5 --size 200 --ids :ids --out sheet.csv
select data.h5 --verified answered.csv --report verified.json
audit certify answered.csv --report certify.json
audit certify answered.csv --q 0.01
evaluate list.txt --labels data.h5 --truth data.h5:true_labels --out evaluate.json
corrupt data.h5 --rate 0.1 --out corrupt.h5
inspect data.h5
path data.h5 --truth :true_labels --ids :ids --conditions --out path.csv --report path.json
knockoffs data.h5 --ids :ids --out knockoffs.csv --report knockoffs.json
cv data.h5 --dims 4,all --out cv.csv --model model.npz --residuals residuals.csv --report cv.json
cv data.h5 --dims all --truth :true_labels --test more.h5 --nested --folds 3 --out fair.csv --model model.h5
select data.h5 --ids :ids --out named.h5 --scores scores.parquet
review data.h5 --size 30 --ids :ids --out queue.csv
select data.h5 --trusted fixes.csv --report trusted.json
duplicates data.h5 --ids :ids --out duplicates.csv
outliers data.h5 --ids :ids --out outliers.csv
export data.h5 --list few.txt --trusted fixes.csv --out export.h5
export data.h5 --list few.txt --trusted fixes.csv --out export.npz
export data.h5 --list few.txt --trusted fixes.csv --out export.parquet
export data.h5 --list few.txt --trusted fixes.csv --out export.csv
export data.h5 --list few.txt --trusted fixes.csv --out export.jsonl
"""


def flags(command, name="spr"):
    """Each command's options, with whether they take a value, and the words that they are limited to."""
    found = {name: set()}
    for option in command.params:
        for flag in option.opts if option.param_type_name == "option" else ():
            found[name] |= {flag} if option.is_flag else {f"{flag} VALUE", f"{flag} VALUE{'...' * option.multiple}"}
            kind = getattr(option, "type_descriptor", None) or option.type  # by the version of Typer
            found[name] |= {f"{flag} {choice}" for choice in getattr(kind, "choices", None) or ()}
    for word in getattr(command, "commands", ()):
        found |= flags(command.get_command(None, word), f"{name} {word}")
    return {name: sorted(words) for name, words in found.items()}


def python_names():
    """The positional parameters of each function in order, then its keywords; the attributes of each class."""
    found = {}
    for name in spr_cli.__all__:
        thing = getattr(spr_cli, name, None)
        if inspect.isfunction(thing):
            found[name] = sorted(_parameters(thing))
        elif thing is not None:
            fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
            bases = [f"is {base.__name__}" for base in thing.__mro__]
            found[name] = sorted(
                {word for word in (*dir(thing), *fields, *bases) if word[0] != "_"} - set(dir(Warning))
            )
    return found


def _parameters(function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield from typing.get_args(parameter.annotation)[0].__annotations__
        else:
            yield parameter.name
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{parameter.name} at {place}"


def json_keys(value, path=""):
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in (f"{path}.{name}", *json_keys(item, f"{path}.{name}"))}
    return {key for item in value for key in json_keys(item, f"{path}[]")} if isinstance(value, list) else set()


def contents(path):
    """The columns of a table with their places, the keys of a report, or the arrays of a file with their kinds."""
    if path.suffix == ".csv":
        return [f"{name} at {place}" for place, name in enumerate(path.read_text().splitlines()[0].split(","))]
    if path.suffix == ".parquet":
        return [f"{field.name} {field.type}" for field in parquet.read_schema(path)]
    if path.suffix == ".jsonl":
        return sorted(json.loads(path.read_text().splitlines()[0]))
    if path.suffix == ".json":
        return sorted(json_keys(json.loads(path.read_text())))
    with h5py.File(path) if path.suffix == ".h5" else np.load(path) as file:
        return sorted([*(f"{name} {file[name].dtype.kind}" for name in file), *getattr(file, "attrs", ())])


def answer(sheet, answered, truth):
    with open(sheet, newline="") as file:
        lines = [line | {"true_label": truth[int(line["row"])]} for line in csv.DictReader(file)]
    with open(answered, "w", newline="") as file:
        writer = csv.DictWriter(file, lines[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def surface(spr, make_noisy):
    """Run every command in the current folder."""
    data = make_noisy(rows=400)
    data.write("data.h5", ids=np.char.add(b"a", np.arange(400).astype("S3")))
    make_noisy(rows=100).write("more.h5", ids=np.char.add(b"b", np.arange(100).astype("S3")))
    Path("few.txt").write_text("".join(f"{row}\n" for row in range(20)))
    statuses = {}
    for line in RUNS.strip().splitlines():
        statuses[line] = [spr(*shlex.split(line)).status]
        if line.startswith("audit draw"):
            answer("sheet.csv", "answered.csv", data.true_labels)
        if line.startswith("review"):
            answer("queue.csv", "fixes.csv", data.true_labels)
    files = {path.name: contents(path) for path in sorted(Path().iterdir()) if path.suffix not in (".txt", ".npy")}
    return {"flags": flags(build_app()), "statuses": statuses, "files": files, "python": python_names()}


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent.parent))
    from conftest import noisy_blobs, run_spr

    release = Path(sys.argv[1]).resolve()
    release.mkdir()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        (release / "surface.json").write_text(json.dumps(surface(run_spr, noisy_blobs), indent=1) + "\n")
        for name in STORED.split():
            shutil.copy(name, release)
