"""The product without the names that Windows lacks, and with what it does differently played back."""

import gzip
import json
import ntpath
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from spr_cli.core.errors import InputError, SprError, import_extra
from spr_cli.core.runtime import system
from spr_cli.data import address
from spr_cli.data.storage.scratch import Scratch, read_at
from spr_cli.reports.files.outputs import Outputs

POSIX_NAMES = """preadv pread pwrite fstatvfs statvfs fchown fchmod getxattr setxattr register_at_fork fork sysconf
sched_getaffinity posix_fadvise O_TMPFILE O_NONBLOCK O_ACCMODE"""
# The standard library is loaded first, since it knows that this is not Windows.
WITHOUT_POSIX = f"""
import os, signal, sys, subprocess, tempfile, concurrent.futures.thread
for name in {POSIX_NAMES.split()}:
    vars(os).pop(name, None)
vars(signal).pop("SIGHUP", None)
tempfile._O_TMPFILE_WORKS = False
sys.modules.update(fcntl=None, resource=None)
"""


def python(code, *words, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, timeout=120, **options)


@pytest.fixture
def without_posix(monkeypatch):
    for name in POSIX_NAMES.split():
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.setattr(tempfile, "_O_TMPFILE_WORKS", False, raising=False)
    for name in ("fcntl", "resource"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture
def windows(monkeypatch, without_posix):
    monkeypatch.setattr(system, "WINDOWS", True)


def test_a_process_without_them_selects_the_same_rows(spr, noisy_file, tmp_path):
    report = tmp_path / "report.json"
    report.write_text("earlier")
    code = WITHOUT_POSIX + "from spr_cli.cli import main; main()"
    done = python(code, "select", "-", "--quiet", "--report", report, input=gzip.compress(noisy_file.read_bytes()))
    assert (done.returncode, done.stderr, done.stdout) == (0, b"", spr("select", noisy_file).raw)
    assert json.loads(report.read_text())["selected"] == len(done.stdout.split())


def test_every_module_loads_without_them():
    code = """
import importlib, pkgutil, spr_cli
for module in pkgutil.walk_packages(spr_cli.__path__, "spr_cli."):
    if not module.name.endswith(".pytorch"):  # PyTorch is an extra, and is not deceived about the system
        importlib.import_module(module.name)
print(spr_cli.select.__name__)
"""
    done = python(WITHOUT_POSIX + code)
    assert done.stdout.strip() == b"select", done.stderr.decode()


@pytest.mark.parametrize("name", ["x.h5", "x.npz", "x.npy", "x.csv"])
def test_each_way_of_reading_gives_the_same_list(spr, noisy, noisy_file, tmp_path, request, name):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("features", data=noisy.features, chunks=(50, 8), compression="gzip")
    np.savez_compressed(tmp_path / "x.npz", features=noisy.features)
    np.save(tmp_path / "x.npy", np.asfortranarray(noisy.features))
    np.savetxt(tmp_path / "x.csv", noisy.features, delimiter=",", newline="\r\n")
    expected = spr("select", noisy_file).raw
    request.getfixturevalue("windows")
    outcome = spr("select", tmp_path / name, "--labels", noisy_file, "--jobs", 3, "--out", tmp_path / "clean.txt")
    assert outcome.status == 0, outcome.stderr
    assert (tmp_path / "clean.txt").read_bytes() == expected


def test_threads_that_share_a_descriptor_get_their_own_bytes(without_posix):
    scratch = Scratch()

    def round_trip(number):
        sent, back = number.to_bytes(4) * 500, bytearray(2000)
        scratch.write(start := scratch.reserve(2000), [sent], "")
        read_at(scratch.descriptor, start, memoryview(back))
        return back == sent

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trip, range(3000)))


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="watches preadv")
def test_no_single_read_or_write_reaches_2_gib(monkeypatch):
    sizes, huge = [], np.empty((1 << 31) + 5, np.uint8)  # never touched, so it takes no memory
    monkeypatch.setattr(os, "preadv", lambda _, buffers, offset: sizes.append(len(buffers[0])) or sizes[-1])
    monkeypatch.setattr(os, "pwrite", lambda _, data, offset: sizes.append(len(data)) or sizes[-1])
    assert read_at(0, 0, huge.data) == Scratch().write(0, [huge], "") == len(huge)
    assert max(sizes) < 1 << 31


def test_every_file_is_opened_as_bytes(spr, noisy_file, tmp_path, monkeypatch, windows):
    binary, opened, real = 1 << 29, {}, os.open

    def watched(path, flags, *rest, **more):
        opened[os.path.basename(path)[:5]] = bool(flags & binary)
        return real(path, flags & ~binary, *rest, **more)

    with monkeypatch.context() as patch:
        patch.setattr(os, "O_BINARY", binary, raising=False)
        patch.setattr(os, "open", watched)
        assert spr("select", noisy_file, "--out", tmp_path / "clean.txt", "--report", os.devnull).status == 0
    assert (opened["noisy"], opened[".spr-"], opened[os.path.basename(os.devnull)]) == (True, True, True)


def test_a_file_that_another_program_has_open(spr, noisy_file, tmp_path, monkeypatch, windows):
    def rename(source, target):
        if source.name == "scores.csv":
            raise PermissionError

    outputs, paths = Outputs(), [tmp_path / "clean.txt", tmp_path / "scores.csv"]
    for path in paths:
        path.write_text("earlier")
        with outputs.claim(path, "--out").text() as text:
            text.write("new")
    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(SprError, match="another program has it open"):
        outputs.publish()
    outputs.close()
    assert [path.read_text() for path in paths] == ["earlier", "earlier"]
    before_the_work = spr("select", noisy_file, "--scores", paths[1])
    assert (before_the_work.status, "another program has it open" in before_the_work.stderr) == (2, True)


def test_new_outputs_whose_names_differ_only_in_case(spr, noisy_file, tmp_path, windows):
    outcome = spr("select", noisy_file, "--out", tmp_path / "a.h5", "--scores", tmp_path / "A.h5")
    assert (outcome.status, "are the same file" in outcome.stderr) == (2, True)


def test_files_on_a_drive_without_file_numbers_stay_apart(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda _: os.stat_result([0] * 10))
        first, same, other = (system.identity(tmp_path / name) for name in ("a", "x/../a", "b"))
    assert first == same != other


def test_ctrl_c_on_windows_is_not_taken_for_an_empty_selection():
    code = "from spr_cli.core.runtime import system; system.WINDOWS = True; system.die_of(2)"
    assert python(code).returncode == 128 + signal.SIGINT


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"D:\dump\x.h5:emb", (r"D:\dump\x.h5", "emb")),
        (r"D:\dump\part-*.h5:emb", (r"D:\dump\part-*.h5", "emb")),
        ("D:/dump/part-?.h5", ("D:/dump/part-?.h5", None)),
        (r"D:\absent.h5", (r"D:\absent.h5", None)),
        (r"\\?\D:\absent.h5:emb", (r"\\?\D:\absent.h5:emb", None)),
        ("D:emb", ("D", "emb")),
        ("-:/group/emb", ("-", "/group/emb")),
    ],
)
def test_a_drive_letter_is_not_a_file(monkeypatch, source, expected):
    exists = {r"D:\dump\x.h5", "D"}.__contains__
    path = SimpleNamespace(**vars(ntpath) | {"lexists": exists, "isdir": lambda _: False})
    monkeypatch.setattr(address, "os", SimpleNamespace(path=path))
    assert address.parse_address(source) == expected


def test_a_pattern_that_the_shell_left_alone(spr, noisy, noisy_file, tmp_path):
    for number, rows in enumerate(np.split(noisy.features, 2)):
        np.save(tmp_path / f"part-{number}.npy", rows)
    assert spr("select", tmp_path / "part-?.npy", "--labels", noisy_file).raw == spr("select", noisy_file).raw


@pytest.mark.parametrize("file", ["{}/notes.txt", "{}/__init__.py", "{}.py"])
def test_the_users_own_files_are_not_taken_for_modules_that_the_system_lacks(file, tmp_path, monkeypatch):
    (path := tmp_path / file.format("posix_only")).parent.mkdir(exist_ok=True)
    path.write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    assert system._module("posix_only") is None
    assert system._module("resource").getrlimit
    assert system._module("fcntl").fcntl


def test_a_folder_is_not_taken_for_an_extra(tmp_path, monkeypatch):
    (tmp_path / "not_installed").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="needs not_installed"):
        import_extra("not_installed", "plot", "Plotting")
