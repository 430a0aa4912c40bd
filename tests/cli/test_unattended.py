"""Nobody watches a nightly job: whatever goes wrong, no partial or wrong list may be left."""

import contextlib
import json
import os
import pty
import resource
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from spr_cli.core.errors import InputError
from spr_cli.reports.files.outputs import Outputs
from spr_cli.selection.methods import Method

SPR = [sys.executable, "-m", "spr_cli"]
NOBODY = 65534


@pytest.fixture
def folder(tmp_path):
    """A folder for outputs, with an earlier list in it."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "clean.txt").write_text("earlier\n")
    return tmp_path / "out"


@pytest.fixture(params=["nameless", "named"])
def staging(request, monkeypatch):
    """NFS and macOS have no nameless temporary files."""
    if request.param == "named":
        monkeypatch.setattr("spr_cli.core.runtime.system.open_nameless", lambda folder: None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def untouched(folder):
    return contents(folder) == {"clean.txt": b"earlier\n"}


def process(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
    return subprocess.run([*SPR, *map(str, words)], timeout=120, check=False, **options)


@contextlib.contextmanager
def files_limited_to(size):
    """Writes past this size fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextlib.contextmanager
def unprivileged():
    """Root may write anywhere."""
    root = os.geteuid() == 0
    if root:
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        if root:
            os.setresuid(0, 0, 0)


@pytest.mark.parametrize(("name", "stride"), [("SIGKILL", 29), ("SIGTERM", 37), ("SIGINT", 83)])
def test_a_kill_at_any_step_of_writing_leaves_whole_files(noisy_file, folder, name, stride):
    words = ["select", noisy_file, "--quiet", "--out", "clean.txt", "--scores", "s.h5", "--report", "r.json"]
    driver = [sys.executable, Path(__file__).with_name("kill_at_each_step.py"), name, str(stride), *words]
    done = subprocess.run(driver, cwd=folder, capture_output=True, text=True, check=True, timeout=300)
    before, *killed, after = map(json.loads, done.stdout.splitlines())
    assert (after["status"], done.stderr) == (0, "")
    assert {run["status"] for run in killed} == {-signal.Signals[name]}
    assert killed[0]["files"] == before["files"]
    assert any(run["files"] != before["files"] for run in killed)
    whole = {*before["files"].values(), *after["files"].values()}
    for run in killed:
        assert "clean.txt" in run["files"]
        assert set(run["files"].values()) <= whole
        assert name == "SIGKILL" or run["files"] in (before["files"], after["files"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_from_outside_in_the_middle_of_a_write(noisy, folder, tmp_path, number):
    ids = np.array([f"{row:01000}" for row in range(600)], "S")  # more than a pipe holds
    words = ["select", noisy.write(tmp_path / "a.h5", ids=ids), "--ids", ":ids", "--scores", folder / "s.csv"]
    with subprocess.Popen([*SPR, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.read(1)
        child.send_signal(number)
        assert (child.wait(60), child.stderr.read()) == (-number, b"")
    assert untouched(folder)


@pytest.mark.parametrize("scores", ["s.csv", "s.h5"])
@pytest.mark.parametrize("room", [10, 9000])
def test_a_full_disk_publishes_nothing(spr, noisy_file, folder, staging, scores, room):
    with files_limited_to(room):
        done = spr("select", noisy_file, "--out", folder / "clean.txt", "--scores", folder / scores)
    assert done.status == 1
    assert done.stderr.startswith(f"error: Cannot write --scores {folder / scores}: file too large.")
    assert untouched(folder)


def test_half_a_list_is_taken_back_from_a_redirected_file(spr, noisy_file):
    with files_limited_to(1000):
        done = spr("select", noisy_file)
    assert (done.status, done.raw) == (1, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_fails_and_a_full_log_does_not(spr, noisy_file, folder):
    with open("/dev/full", "wb") as full:
        failed = process("select", noisy_file, "--report", folder / "r.json", stdout=full)
        done = process("select", noisy_file, stderr=full)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert b"no space left" in failed.stderr
    assert untouched(folder)
    assert (done.returncode, done.stdout) == (0, spr("select", noisy_file).raw)


def test_a_closed_pipe_ends_in_silence_and_the_files_are_written(noisy_file, folder):
    reader, writer = os.pipe()
    os.close(reader)
    done = process("select", noisy_file, "--report", folder / "r.json", stdout=writer)
    helped = process("--help", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (helped.returncode, helped.stderr) == (141, b"")
    assert json.loads((folder / "r.json").read_text())["selected"] > 0


@pytest.mark.parametrize(
    ("option", "name", "cause"),
    [
        ("--out", "absent/clean.txt", "does not exist"),
        ("--out", ".", "is a folder"),
        ("--out", "x" * 300, "too long"),
        ("--out", "clean.txt.gz", ".txt"),
        ("--report", "r.xml", ".json"),
        ("--scores", "scores", ".csv"),
    ],
)
def test_outputs_are_checked_before_the_input_is_read(spr, folder, option, name, cause):
    done = spr("select", "absent.h5", option, folder / name)
    assert done.status == 2
    assert cause in done.stderr
    assert option in done.stderr
    assert untouched(folder)


def test_an_unwritable_folder_and_a_read_only_file_are_refused(staging):
    with tempfile.TemporaryDirectory() as place:
        os.chmod(place, 0o777)
        Path(place, "locked").mkdir(0o555)
        Path(place, "kept.txt").touch(0o444)
        with unprivileged():
            Outputs().claim(Path(place, "new.txt"), "--out")
            with pytest.raises(InputError, match="permission denied"):
                Outputs().claim(Path(place, "locked", "new.txt"), "--out")
            with pytest.raises(InputError, match="read-only"):
                Outputs().claim(Path(place, "kept.txt"), "--out")


@pytest.mark.parametrize("option", ["--labels", "--truth", "--ids"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_output_overwrites_an_input_under_any_name(spr, noisy, noisy_file, folder, option, link):
    other = noisy.write(folder / "other.h5")
    link(other, folder / "alias.h5")
    before = contents(folder)
    done = spr("select", noisy_file, option, f"{other}:true_labels", "--out", folder / "alias.h5")
    assert done.status == 2
    assert "also an input" in done.stderr
    assert contents(folder) == before


def test_a_virtual_source_is_an_input_too(spr, noisy, noisy_file, tmp_path):
    with h5py.File(tmp_path / "view.h5", "w") as file:
        layout = h5py.VirtualLayout(noisy.features.shape, noisy.features.dtype)
        layout[:] = h5py.VirtualSource(noisy_file, "features", noisy.features.shape)
        file.create_virtual_dataset("features", layout)
        file["labels"] = noisy.labels
    assert "also an input" in spr("select", tmp_path / "view.h5", "--out", noisy_file).stderr


def test_a_descriptor_that_only_reads_is_refused(spr, folder):
    with open(folder / "clean.txt") as file:
        assert "only for reading" in spr("select", "absent.h5", "--out", f"/dev/fd/{file.fileno()}").stderr


def test_two_outputs_cannot_share_a_file(spr, noisy_file, folder):
    assert "same file" in spr("select", noisy_file, "--out", folder / "a.h5", "--scores", folder / "../out/a.h5").stderr
    assert "same file" in spr("select", noisy_file, "--report", "-").stderr
    assert untouched(folder)


def test_two_runs_with_one_output_leave_one_whole_result(folder, staging):
    runs = {b"first\n": Outputs(), b"second\n": Outputs()}
    outputs = {line: run.claim(folder / "clean.txt", "--out") for line, run in runs.items()}
    for _ in range(3):
        for line, output in outputs.items():
            with output.binary() as file:
                file.write(line * 5000)
    for line, run in runs.items():
        run.publish()
        assert (folder / "clean.txt").read_bytes() == line * 15000
    assert list(contents(folder)) == ["clean.txt"]


def test_an_input_that_changes_after_its_last_read_gives_no_list(spr, noisy_file, folder, monkeypatch):
    decide = Method.decide

    def decide_then_change(*arguments, **keywords):
        decision = decide(*arguments, **keywords)
        with h5py.File(noisy_file, "a") as file:
            file["more"] = np.zeros(1000)
        return decision

    monkeypatch.setattr(Method, "decide", decide_then_change)
    done = spr("select", noisy_file, "--report", folder / "r.json")
    assert (done.status, done.raw) == (2, b"")
    assert "changed" in done.stderr
    assert untouched(folder)


def test_a_link_stays_and_its_file_keeps_its_permissions(spr, noisy_file, folder, staging):
    (folder / "clean.txt").chmod(0o604)
    (folder / "latest").symlink_to("clean.txt")
    (folder / "usual").touch()
    spr("select", noisy_file, "--out", folder / "latest", "--report", folder / "new.json")
    assert (folder / "latest").is_symlink()
    assert (folder / "clean.txt").read_bytes() == spr("select", noisy_file).raw
    assert stat.S_IMODE((folder / "clean.txt").stat().st_mode) == 0o604
    assert (folder / "new.json").stat().st_mode == (folder / "usual").stat().st_mode


def test_a_named_pipe_gets_the_list_and_stays_a_pipe(spr, noisy_file, folder):
    os.mkfifo(folder / "pipe")
    reader = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert spr("select", noisy_file, "--out", folder / "pipe").status == 0
    assert os.read(reader, 1 << 16) == spr("select", noisy_file).raw
    assert (folder / "pipe").is_fifo()
    os.close(reader)


def test_a_refusal_does_not_leave_a_reader_waiting_at_a_named_pipe(spr, noisy_file, folder):
    os.mkfifo(folder / "pipe")
    with subprocess.Popen(["cat", folder / "pipe"], stdout=subprocess.PIPE) as reader:
        try:
            for _ in range(50):  # the reader may not have reached the pipe yet
                assert spr("select", noisy_file, "--min-selected", 600, "--out", folder / "pipe").status == 4
                with contextlib.suppress(subprocess.TimeoutExpired):
                    reader.wait(0.1)
                    break
            assert reader.poll() == 0
        finally:
            reader.kill()


def test_dev_stdout_appends_as_the_shell_asked_in_a_bare_environment(spr, noisy, folder, tmp_path):
    names = np.array(["été", "外套", "a", "b"], h5py.string_dtype())
    path = noisy.write(tmp_path / "é.h5", labels=names[noisy.labels])
    (tmp_path / "home").mkdir(0o555)
    bare = {"LANG": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "HOME": str(tmp_path / "home")}
    with open(folder / "clean.txt", "ab") as log:
        loud = process("select", path, "--out", "/dev/stdout", "--scores", folder / "s.csv", stdout=log, env=bare)
        quiet = process("select", path, "--quiet", stdout=log, env={}, start_new_session=True)
    assert (loud.returncode, quiet.returncode, quiet.stderr) == (0, 0, b"")
    assert b"\x1b" not in loud.stderr
    assert (folder / "clean.txt").read_bytes() == b"earlier\n" + 2 * spr("select", path).raw
    assert "外套" in (folder / "s.csv").read_text(encoding="utf-8")
    assert not contents(tmp_path / "home")


def test_a_terminal_gets_progress_and_colour_but_no_codes_from_the_data(noisy, tmp_path):
    ids = np.array([f"\x1b]0;title\x07{row}" for row in range(600)], "S")
    at_once = "from spr_cli.cli import main, progress; progress.QUIET_START = 0; main()"
    command = [sys.executable, "-c", at_once, "select", noisy.write(tmp_path / "a.h5", ids=ids), "--ids", ":ids"]
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env={"TERM": "xterm"}) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal with an error, not an empty read
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
    os.close(screen)
    assert child.returncode == 0
    assert b"0 of 600" in shown
    assert b"\x1b[?25l" not in shown  # the cursor is never hidden
    assert b"\x1b[1mKept" in shown.rpartition(b"\x1b[2K")[2]
    assert b"\x07" not in shown
    assert rb"\x1b]0;title\x07" in shown
