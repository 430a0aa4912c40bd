"""`text`, `images` and `model`: which column is embedded, and what follows for a call's other options."""

import os
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, Literal

from spr_cli.api import sources
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputError
from spr_cli.core.messages import option
from spr_cli.data.address import parse_address
from spr_cli.data.encoders.embedding import MODELS, Embedding
from spr_cli.data.formats.image_folder import FolderName, image_folder
from spr_cli.data.id_sources import same_files

OTHER_ROWS = ("reference", "against", "test")
BESIDE_THE_ROWS = ("labels", "ids", "truth", "groups", "probs", "votes", "show")
STORED_MODELS = (".npz", ".h5", ".hdf5")


def settle(options: dict[str, Any], declared: Collection[str], context: RunContext) -> Embedding | None:
    """Rewrite the options to one form: `features` are the tables, and `text` or `images` is their column."""
    kind: Literal["text", "images"] = "text" if "text" in options else "images"
    if kind not in options:
        return None
    source = sources.source(kind, sources.with_column_marked(options[kind], None))
    file, column = parse_address(source)
    if file:
        _take_as_features(options, kind, file)
    if "features" not in options:
        text = "There is no file or folder {column!r}. If it is a column, give the data first, or write FILE{source}."
        raise InputError.of("no_data", text, column=column, source=source)
    if kind == "images" and _list_folders(options, context):
        column, table = column or "path", options["features"][0].file.table
        if "votes" in declared and not options.keys() & {"labels", "votes"} and table["label"].null_count == len(table):
            text = (
                "{folder} has no subfolder of images for each class. Name the folder that has, or give a table of "
                "paths and labels, as in labels.csv {option.images::COLUMN}."
            )
            raise InputError.of("no_labels", text, folder=str(options["features"][0]))
        options |= {"ids": options.get("ids", ":path")} if "ids" in declared else {}
    elif not column and os.path.isdir(file):
        what = " with no images" if kind == "images" else ", and texts are read from a table with a row for each"
        text = "{folder} is a folder{what}; if it holds a table, name the column, as in {example}."
        raise InputError.of("no_images", text, folder=file, what=what, example=option(kind, f"{file}:NAME"))
    options[kind] = f":{column or ''}"
    pages = any(PurePath(report).suffix != ".json" for report in options.get("report", ()))
    if "show" in declared and (pages or "invert" not in declared):  # `select` shows rows only in its report
        options.setdefault("show", [options[kind]])
    return Embedding(kind, column or "", _model(options) or MODELS[kind], "skip_bad_rows" in options, context.runner)


def _take_as_features(options: dict[str, Any], kind: str, file: str) -> None:
    """Texts in a file of their own are the features. Data that is named beside them has the labels."""
    data, options["features"] = options.get("features", []), [file]
    if not data or (
        len(data) == 1 and sources.is_path(data[0]) and os.path.normpath(data[0]) == os.path.normpath(file)
    ):
        return
    first = sources.source("features", data[0])
    if not os.path.isdir(file) and same_files(parse_address(first).matches(), parse_address(file).matches()):
        options["features"] = data
        return
    labels = options.get("labels", ":")
    if len(data) > 1 or os.path.isdir(file) or not (isinstance(labels, str) and labels.startswith(":")):
        text = "{name} names other data than {data}; name a column of that, as in {example}, or leave {data} out."
        example = option(kind, ":text" if kind == "text" else ":path")
        raise InputError.of("option_conflict", text, name=option(kind), data=str(first), example=example)

    def within(value: Any) -> Any:
        return first + value.rstrip(":") if isinstance(value, str) and value.startswith(":") else value

    options |= {} if "votes" in options else {"labels": labels}
    for name in options.keys() & BESIDE_THE_ROWS:
        options[name] = list(map(within, options[name])) if name == "show" else within(options[name])


def _list_folders(options: dict[str, Any], context: RunContext) -> bool:
    """Put a table in the place of each folder of images, and say whether the main rows are such."""

    def listed(value: Any) -> Any:
        is_folder = sources.is_path(value) and os.path.isdir(value)
        return (is_folder and image_folder(os.fspath(value), context.warn)) or value

    main = options["features"][0]
    for name in (name for name in ("features", *OTHER_ROWS) if name in options):
        options[name] = list(map(listed, options[name]))
    return options["features"][0] is not main


def folder_paths(options: dict[str, Any]) -> Any:
    """An index for a result's data frame, if its rows are the images of folders."""
    folders = options.get("features", ())
    if not folders or not all(isinstance(folder, FolderName) for folder in folders):
        return None
    paths = [path for folder in folders for path in folder.file.table["path"].to_pylist()]
    return import_module("pandas").Index(paths, name="path") if getattr(find_spec("pandas"), "origin", None) else None


def _model(options: dict[str, Any]) -> str | None:
    """In `cv`, the option also names files to store the winner in. Their extension tells them apart."""
    if not isinstance(given := options.get("model"), list):
        return given
    names = [path.as_posix() for path in given if path.suffix not in STORED_MODELS]
    if len(names) > 1:
        raise InputError.of("option_conflict", "{option.model} names {count} models; give one.", count=len(names))
    if stored := [path for path in options.pop("model") if path.suffix in STORED_MODELS]:
        options["model"] = stored
    return next(iter(names), None)
