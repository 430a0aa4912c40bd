"""The other files that an HDF5 file leans on, whether or not a run reads that part of it."""

import glob
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

MOST_OBJECTS = 20_000  # in a file; one with a data set for each row would take minutes to walk
PREFIXES = ("HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX")


def linked_files(paths: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file behind an external link, a virtual data set or external storage, with the path that leads to it."""
    queue, seen = deque((path, path) for path in paths), set()
    while queue:
        path, start = queue.popleft()
        if (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            for other in _linked_from(path):
                yield other, start
                queue.append((other, start))


def _linked_from(path: Path) -> list[Path]:
    found: list[Path] = []
    with suppress(OSError, RuntimeError, KeyError, ValueError):  # the reader says what is wrong with a damaged file
        if _is_hdf5(path):
            import h5py

            with h5py.File(path, "r") as file:
                for names in itertools.islice(_members(file), MOST_OBJECTS):
                    found += map(Path, names)
    return found


def _is_hdf5(path: Path) -> bool:
    """Without loading the library. The signature stands at 0, or after a user block."""
    with path.open("rb") as file:
        places = [0, *(512 << k for k in range(path.stat().st_size.bit_length() - 9))]
        return any(file.seek(place) == place and file.read(4) == b"\x89HDF" for place in places)


def _members(file: Any) -> Iterator[list[str]]:
    """For each member of each group, the files that hold it."""
    import h5py

    groups, seen = deque([file["/"]]), {file["/"].id}
    while groups:
        group = groups.popleft()
        for key in group:
            link = group.get(key, getlink=True)
            node = group[key] if isinstance(link, h5py.HardLink) else None
            if isinstance(node, h5py.Group) and node.id not in seen:
                seen.add(node.id)
                groups.append(node)
            if isinstance(link, h5py.ExternalLink):
                yield _locate(link.filename, file.filename)
            elif not isinstance(node, h5py.Dataset):
                yield []
            elif node.is_virtual:
                names = {source.file_name for source in node.virtual_sources()}
                yield [path for name in names for path in _locate(name, file.filename)]
            else:
                prefix = os.fsdecode(node.id.get_access_plist().get_efile_prefix())
                yield list(filter(os.path.isfile, (os.path.join(prefix, name) for name, *_ in node.external or ())))


def _locate(name: str, linking: str) -> list[str]:
    """In the order in which the library looks. In the name of a virtual source, %b counts a series of files."""
    home, real_home = os.path.dirname(linking), os.path.dirname(os.path.realpath(linking))
    stated = os.pathsep.join(os.environ.get(key, "") for key in PREFIXES).replace("${ORIGIN}", home).split(os.pathsep)
    relative = os.path.basename(name) if os.path.isabs(name) else name
    places = [os.path.join(folder, relative) for folder in (*filter(None, stated), home, ".", real_home)]
    for place in [name, *places] if os.path.isabs(name) else places:
        if found := list(filter(os.path.isfile, glob.glob(glob.escape(place).replace("%b", "[0-9]*")))):
            return found
    return []
