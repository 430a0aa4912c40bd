"""A folder with a subfolder of images for each class, as a table of `path` and `label`."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.discovery.names import SPLITS, are_splits, natural
from spr_cli.data.frames import FrameFile, FrameName
from spr_cli.data.storage.files import StatSignature

SUFFIXES = tuple(
    f".{each}"
    for each in ["jpg", "jpeg", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "avif", "pbm", "pgm", "pnm", "ppm"]
)
LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


class FolderName(FrameName):
    """The name of a folder that has been listed."""


def refuse_by_position(files: Sequence[str], labels: str) -> None:
    """A folder's images are in no order that another file could be trusted to follow."""
    if isinstance(files[0], FolderName):
        text = (
            "{labels} has no column `path` with the paths in {folder}, so its labels cannot be matched to the images. "
            "Give a table of paths and labels as the data, with {option.images::COLUMN}."
        )
        raise InputError.of("no_paths", text, labels=str(labels), folder=str(files[0]))


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, unless they lead back. Hidden folders, such as .ipynb_checkpoints, hold copies."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (natural(entry.name), entry.name))
    for entry in entries:
        if not entry.name.startswith(".") and entry.name not in LITTER:
            yield from _files(folder / entry.name, (*above, real)) if entry.is_dir() else [folder / entry.name]


def image_folder(folder: str, warn: Callable[[Message], None]) -> str | None:
    """A source for the table, or None if the folder is itself one. An image in no subfolder has no label."""
    import pyarrow as pa

    try:
        files = list(_files(Path(folder)))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}); check its permissions.") from error
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    places = [file.relative_to(folder).parts[:-1] for file in images]
    classes = {place[0] for place in places if place}
    if not images or (len(classes) < 2 and any(file.suffix in (".parquet", ".arrow") for file in files)):
        return None
    _refuse_splits(folder, places)
    if others := [file for file in files if file.suffix.lower() not in SUFFIXES]:
        text = "{count:,} file(s) in {folder} are left out, since they are not named as images are, such as {file}."
        warn(Message("not_images", text, count=len(others), folder=folder, file=str(others[0])))
    try:
        table = pa.table({"path": [file.as_posix() for file in images], "label": [next(iter(p), None) for p in places]})
    except UnicodeError as error:
        raise InputError(f"The name {error.object!a} is not valid Unicode; rename it.") from error  # type: ignore[attr-defined]
    source = FolderName(folder)
    source.file = FrameFile(source, Path(folder).resolve(), StatSignature(table.nbytes, 0), table=table)
    return source


def _refuse_splits(folder: str, places: list[tuple[str, ...]]) -> None:
    """In photos/train/cat/1.jpg, the class is not `train`."""
    tops = sorted({place[0] for place in places if place})
    inner = {(place[0], place[-1]) for place in places if len(place) > 1}
    shared = [name for name, count in Counter(name for _, name in inner).items() if count > 1]
    parents = {top for top, _ in inner}
    lone = len(parents) == 1 and (len(tops) == 1 or (len(inner) > 1 and min(parents).lower() in SPLITS))
    if len(shared) > 1 or lone or are_splits(tops) or (tops and all(top.lower() in SPLITS for top in tops)):
        example = Path(folder, "train" if "train" in tops else tops[0])
        raise InputError(
            f"The folders in {folder}, such as {example}, look like splits or sources, and not like classes. "
            "Name the folder whose own subfolders are the classes, or list the paths and labels in a table."
        )
