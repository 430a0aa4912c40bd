"""The other files that an HDF5 file leans on, whether or not a run reads that part of it."""

import glob
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

MOST_OBJECTS = 20_000  # in a file; one with a data set for each row would take minutes to walk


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
    """The reader says what is wrong with a damaged file."""
    found: list[Path] = []
    with suppress(OSError, RuntimeError, KeyError, ValueError), path.open("rb") as stream:
        if is_hdf5(stream):
            import h5py

            with h5py.File(path, "r") as file:
                for names in itertools.islice(_members(file), MOST_OBJECTS):
                    found += map(Path, names)
    return found


def is_hdf5(stream: IO[bytes]) -> bool:
    """Without loading the library. The signature stands at 0, or after a user block of 512 times a power of two."""
    places = [0, *(512 << k for k in range(stream.seek(0, os.SEEK_END).bit_length() - 9))]
    return any(stream.seek(place) == place and stream.read(8) == b"\x89HDF\r\n\x1a\n" for place in places)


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
                yield locate(link.filename, file.filename, "HDF5_EXT_PREFIX")
            elif not isinstance(node, h5py.Dataset):
                yield []
            elif node.is_virtual:
                names = {source.file_name for source in node.virtual_sources()}
                yield [path for name in names for path in locate(name, file.filename, "HDF5_VDS_PREFIX")]
            else:
                prefix = os.fsdecode(node.id.get_access_plist().get_efile_prefix())
                yield list(filter(os.path.isfile, (os.path.join(prefix, name) for name, *_ in node.external or ())))


def locate(name: str, linking: str, variable: str) -> list[str]:
    """In the order in which the library looks. In the name of a virtual source, %b counts a series of files."""
    home, real_home = os.path.dirname(linking), os.path.dirname(os.path.realpath(linking))
    stated = os.environ.get(variable, "").replace("${ORIGIN}", home).split(os.pathsep)
    relative = os.path.basename(name) if os.path.isabs(name) else name
    places = [os.path.join(folder, relative) for folder in (*filter(None, stated), home, ".", real_home)]
    for place in [name, *places] if os.path.isabs(name) else places:
        if found := list(filter(os.path.isfile, glob.glob(glob.escape(place).replace("%b", "[0-9]*")))):
            return found
    return []
