"""The defaults for --jobs and --memory, on made-up cgroup trees and under real limits."""

import math
import os
import subprocess
import sys

import pytest

from spr_cli.core.runtime import limits

MIB = 1 << 20
V2 = "30 25 0:26 {top} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 25 0:27 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 25 0:28 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 25 0:29 {top} /sys/fs/cgroup/the\\040memory rw master:9 - cgroup cgroup rw,memory\n"
    "34 25 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
IN_V1 = "5:cpuset:/other\n4:memory:/pod/box\n3:cpu,cpuacct:/pod/box\n0::/\n"


def tree(root, own, mounts, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": own, "proc/self/mountinfo": mounts}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def v1(group, quota, memory):
    cpu = f"cpu,cpuacct/{group}/cpu.cfs"
    return {f"{cpu}_quota_us": quota, f"{cpu}_period_us": 50000, f"the memory/{group}/memory.limit_in_bytes": memory}


CASES = {
    "v2 container": ("0::/", V2.format(top="/"), {"cpu.max": "150000 100000", "memory.max": 512}, 1.5, 512),
    "v2 without limits": ("0::/", V2.format(top="/"), {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
    "v2 limited above, and not by a sibling": (
        "0::/a/b:c",
        V2.format(top="/"),
        {"a/cpu.max": "2 1", "a/b:c/cpu.max": "8 1", "a/memory.high": 7, "a/b:c/memory.max": 9, "a/d/memory.max": 1},
        2,
        7,
    ),
    "v2 outside its namespace": ("0::/../x", V2.format(top="/"), {"memory.max": 5, "../x/memory.max": 1}, None, 5),
    "v1 on the host": (IN_V1, V1.format(top="/"), v1("pod", 200000, 2**63 - 4096) | v1("pod/box", -1, 300), 4, 300),
    "v1 container": (IN_V1, V1.format(top="/pod/box"), v1(".", 25000, 800) | v1("pod/box", 1, 1), 0.5, 800),
    "nonsense": ("?", "? - cgroup2\n" + V2.format(top="/"), {"cpu.max": "1 0", "memory.max": "-1"}, None, None),
}


@pytest.mark.parametrize(("own", "mounts", "files", "cores", "memory"), CASES.values(), ids=CASES)
def test_cgroups(tmp_path, own, mounts, files, cores, memory):
    root = tree(tmp_path, own, mounts, files)
    assert (limits.cpu_quota(root), limits.memory_limit(root)) == (cores or math.inf, memory or math.inf)


@pytest.mark.parametrize(
    ("quota", "memory", "cores", "budget"),
    [("max 1", "max", 64, 1024), ("5 2", 608 * MIB, 3, 256), ("1 10", 64 * MIB, 1, 16), ("99 1", 1 << 40, 64, 1024)],
)
def test_defaults_on_a_large_host(tmp_path, monkeypatch, quota, memory, cores, budget):
    files = {"cpu.max": quota, "memory.max": memory}
    monkeypatch.setattr(limits, "ROOT", tree(tmp_path, "0::/", V2.format(top="/"), files))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(limits, "physical_memory", lambda: 1 << 38)
    assert (limits.available_cores(), limits.default_memory()) == (cores, budget * MIB)


def test_a_system_without_cgroups(tmp_path):
    assert limits.cpu_quota(tmp_path) == limits.memory_limit(tmp_path) == math.inf


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
@pytest.mark.parametrize(
    ("limit", "most_budget"),
    [
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", 1024),
        ("resource.setrlimit(resource.RLIMIT_AS, (700 << 20,) * 2)", 175),
    ],
)
def test_affinity_and_ulimit(limit, most_budget):
    report = "from spr_cli.core.runtime.limits import *; print(available_cores(), default_memory())"
    code = f"import os, resource; {limit}; {report}"
    cores, budget = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert cores == 1
    assert budget <= most_budget * MIB
