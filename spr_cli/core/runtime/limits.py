"""The cores and memory that this process may use: the machine's, less what a container or `ulimit` withholds."""

import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from spr_cli.core.runtime.system import address_limit, own_cores, physical_memory

ROOT = Path("/")
LEAST_BUDGET = 16 << 20
MOST_BUDGET = 1 << 30
OWN_MEMORY = 96 << 20  # Python and the libraries, resident
# Address space is reserved long before it is used: by the libraries, and by each thread's stack, heap and BLAS buffer.
OWN_ADDRESSES = 320 << 20
JOB_ADDRESSES = 160 << 20


def available_cores() -> int:
    """The default number of jobs."""
    cores = own_cores()
    affordable = (address_limit() - OWN_ADDRESSES) / (2 * JOB_ADDRESSES)
    return max(int(min(cores, affordable, math.ceil(min(cpu_quota(ROOT), cores)))), 1)


def default_memory() -> int:
    """The default memory budget: half of what is left, since per-row arrays and d-by-d tables come on top."""
    resident = min(physical_memory(), memory_limit(ROOT)) - OWN_MEMORY
    addresses = address_limit() - OWN_ADDRESSES - available_cores() * JOB_ADDRESSES
    return int(max(min(MOST_BUDGET, resident / 2, addresses / 2), LEAST_BUDGET))


@cache
def cpu_quota(root: Path) -> float:
    """The cores' worth of time that this process's control groups allow."""
    quotas = [math.inf]
    for group in _groups(root, "cpu"):
        words = _read(group / "cpu.max") or _read(group / "cpu.cfs_quota_us") + " " + _read(group / "cpu.cfs_period_us")
        if match := re.fullmatch(r"(\d+)\s+([1-9]\d*)", words):  # no limit reads "max" or -1
            quotas.append(int(match[1]) / int(match[2]))
    return min(quotas)


@cache
def memory_limit(root: Path) -> float:
    """The bytes past which its control groups kill or throttle this process."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    texts = [_read(group / name) for group in _groups(root, "memory") for name in names]
    return min((int(text) for text in texts if text.isdecimal()), default=math.inf)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in either version of cgroups."""
    own = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for kind, top, folder in _mounts(root, controller):
        if kind in own:
            # A container may be told its path on the host, while only its own part of the tree is mounted.
            inside = own[kind].is_relative_to(top) and ".." not in own[kind].parts
            steps = own[kind].relative_to(top).parts if inside else ()
            yield from (folder.joinpath(*steps[:depth]) for depth in range(len(steps) + 1))


def _mounts(root: Path, controller: str) -> Iterator[tuple[str, str, Path]]:
    """For each mount that may hold the controller: its type, the group at its top, and its folder."""
    for line in _read(root / "proc/self/mountinfo").splitlines():
        match = re.fullmatch(r"\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)", line) if " - cg" in line else None
        if match and (match[3] == "cgroup2" or controller in match[4].split(",")):
            yield match[3], _unescape(match[1]), root / _unescape(match[2]).lstrip("/")


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
