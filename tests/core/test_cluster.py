"""--scheduler, against real Dask processes."""

import csv
import io
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cluster_tools
import h5py
import numpy as np
import pytest
from cluster_tools import Cluster, Relay, until

import spr_cli
from spr_cli.core.errors import SprError
from spr_cli.core.runtime.cluster import connection
from spr_cli.core.runtime.cluster.runner import on_cluster
from spr_cli.core.runtime.cluster.tasks import pack, unpack
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import open_dataset
from spr_cli.ranking import WeightedSettings, weighted_filter

pytest.importorskip("distributed")

SMALL_BLOCKS = Runner(jobs=2, memory=8 << 20)


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def cluster(scheduler):
    scheduler.add_workers(2 - sum(worker.poll() is None for worker in scheduler.workers))
    return scheduler


@pytest.fixture(scope="module")
def large(make_noisy, tmp_path_factory):
    return make_noisy(rows=24_000, dims=64, classes=5).write(tmp_path_factory.mktemp("data") / "large.h5")


@pytest.fixture(autouse=True)
def short_tasks(monkeypatch):
    """A small file then makes more tasks than are under way at once."""
    monkeypatch.setattr("spr_cli.core.runtime.cluster.runner.BLOCKS_IN_A_TASK", 2)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "WORKER_SECONDS", 0.3)


def refused(outcome, status, *words):
    assert (outcome.status, outcome.raw, outcome.stderr.count("\n")) == (status, b"", 1), outcome.stderr
    assert all(word in outcome.stderr for word in words), outcome.stderr


def test_select_matches_over_shards_of_several_formats(spr, cluster, make_noisy, tmp_path):
    data = make_noisy(rows=9000, dims=40)
    data.labels[::7] = -1
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", data=data.features[:3000], chunks=(500, 8), compression="gzip")
    np.save(tmp_path / "b.npy", np.asfortranarray(data.features[3000:6000]))
    np.savez_compressed(tmp_path / "c.npz", features=data.features[6000:])
    np.save(tmp_path / "y.npy", data.labels)
    words = ["select", *(tmp_path / name for name in ("a.h5", "b.npy", "c.npz")), "--labels", tmp_path / "y.npy"]
    local, remote = spr(*words, "--quiet"), spr(*words, "--quiet", "--scheduler", cluster.address)
    assert (remote.status, remote.stderr) == (0, local.stderr)
    assert len(local.indices) > 5000
    assert len(np.setxor1d(local.indices, remote.indices)) <= 2
    until(lambda: not cluster.tasks(), "the cluster to forget the run")


def test_a_batch_is_judged_alike(spr, cluster, make_noisy, tmp_path):
    data = make_noisy(rows=2300, dims=40)
    np.savez(tmp_path / "old.npz", features=data.features[:2000], labels=data.true_labels[:2000])
    np.savez(tmp_path / "new.npz", features=data.features[1990:], labels=data.labels[1990:])
    words = ["select", tmp_path / "new.npz", "--reference", tmp_path / "old.npz", "--quiet"]
    local, remote = spr(*words), spr(*words, "--scheduler", cluster.address)
    assert (remote.status, remote.stderr) == (0, local.stderr)
    assert len(local.indices) > 150
    assert len(np.setxor1d(local.indices, remote.indices)) <= 2


def test_answers_teach_and_prove_alike(spr, cluster, large, tmp_path):
    with h5py.File(large) as file:
        rows = np.random.default_rng(0).choice(24_000, 100, False)
        answers = np.c_[rows, file["true_labels"][:][rows]]
    np.savetxt(tmp_path / "a.csv", answers, "%d", ",", header="row,true_label", comments="")
    words = ["select", large, "--verified", tmp_path / "a.csv", "--guarantee", "expected", "--quiet"]
    local, remote = spr(*words), spr(*words, "--scheduler", cluster.address)
    assert len(local.indices) > 15_000
    assert len(np.setxor1d(local.indices, remote.indices)) <= 10


def test_fix_writes_the_same_file(spr, cluster, large, tmp_path):
    ask = shlex.join(
        [sys.executable, str(Path(__file__).parents[2] / "examples/checker.py"), str(large), "true_labels"]
    )
    words = ["fix", large, "--budget", 90, "--ask", ask, "--memory", "64M", "--quiet", "--out"]
    local = spr(*words, tmp_path / "local.h5")
    remote = spr(*words, tmp_path / "remote.h5", "--scheduler", cluster.address)
    assert (remote.status, remote.stderr) == (0, local.stderr)
    assert (tmp_path / "remote.answers.csv").read_text() == (tmp_path / "local.answers.csv").read_text()
    with h5py.File(tmp_path / "local.h5") as here, h5py.File(tmp_path / "remote.h5") as there:
        assert list(there) == list(here)
        assert (here["label_source"][:] == b"model").sum() > 1000
        np.testing.assert_allclose(there["p_clean"], here["p_clean"], atol=1e-4)
        for name in set(here) - {"p_clean"}:
            np.testing.assert_array_equal(there[name], here[name], name)
    until(lambda: not cluster.tasks(), "the cluster to forget the run")


def test_workers_read_text_as_it_was_stated(spr, cluster, noisy, tmp_path):
    rows = (
        ":".join([*(f"{value:.3f}" for value in row), "猫" * (k + 1)])
        for row, k in zip(noisy.features, noisy.labels, strict=True)
    )
    header = ":".join([*(f"e{j}" for j in range(noisy.features.shape[1])), "label"])
    (tmp_path / "a.txt").write_text("\n".join([header, *rows]).replace(".", ","), encoding="utf-16-be")
    words = ["select", tmp_path / "a.txt", "--delimiter", ":", "--decimal", ",", "--encoding", "utf-16-be", "--quiet"]
    local, remote = spr(*words), spr(*words, "--scheduler", cluster.address)
    assert (remote.status, remote.stderr) == (0, local.stderr)
    assert len(local.indices) > len(noisy.labels) / 2
    assert len(np.setxor1d(local.indices, remote.indices)) <= 2


@pytest.mark.parametrize(
    "grid", ["--q none,0.1 --folds 2", *(f"--classifier {name} --q none --holdout 0.3" for name in ("logistic", "knn"))]
)
def test_cv_matches(spr, cluster, noisy_file, grid):
    words = ["cv", noisy_file, "--dims", "2,8", *grid.split(), "--quiet"]
    local, remote = (
        list(csv.DictReader(io.StringIO(spr(*words, *more).stdout))) for more in ([], ["--scheduler", cluster.address])
    )
    assert len(local) >= 4
    assert [line["chosen"] for line in remote] == [line["chosen"] for line in local]
    assert [float(line["e_val"]) for line in remote] == pytest.approx([float(line["e_val"]) for line in local])


@pytest.mark.parametrize("command", [["path"], ["select", "--method", "spr"]])
def test_pieces_match(spr, cluster, noisy_file, command):
    words = [*command, noisy_file, "--quiet", "--scheduler", cluster.address]
    remote = spr(*words, "--pieces")
    assert (remote.status, remote.raw) == (0, spr(*words[:-2], "--pieces").raw)
    refused(spr(*words), 2, "--pieces")


def test_every_worker_takes_part_with_one_blas_thread(cluster, large):
    with on_cluster(cluster.address, SMALL_BLOCKS) as runner:
        seen = runner.gather("", open_dataset([str(large)]).rows, cluster_tools.process_and_threads)
    assert set(seen[:, 0]) == {worker.pid for worker in cluster.workers}
    assert set(seen[:, 1]) == {1}


def test_features_do_not_travel(spr, cluster, make_noisy, tmp_path):
    """But for the sample on which the scorers are tried, which is a small part of a file this long."""
    path = make_noisy(rows=80_000, dims=256, classes=2).write(tmp_path / "wide.h5")
    with closing(Relay(cluster.address)) as relay:
        assert spr("select", path, "--scheduler", relay.address).status == 0
    assert 20_000 < relay.bytes < path.stat().st_size / 4


def test_work_goes_out_once_and_one_total_comes_back(cluster, large):
    rows, ballast = open_dataset([str(large)]).rows, np.random.default_rng(0).random(1 << 16)
    with closing(Relay(cluster.address)) as relay, on_cluster(relay.address, SMALL_BLOCKS) as runner:
        total = runner.total("", rows, partial(cluster_tools.with_ballast, ballast))
    assert (total == 24_000).all()
    assert 2 * ballast.nbytes < relay.bytes < 2.5 * ballast.nbytes


def test_the_totals_of_many_slots_are_added_in_rounds(cluster, large):
    rows, weights = open_dataset([str(large)]).rows, np.linspace(1, 2, 24_000)
    with on_cluster(cluster.address, SMALL_BLOCKS) as runner:
        runner.connection.most_slots = 19
        total = runner.total("", rows, cluster_tools.slow_sum, weights)
    np.testing.assert_allclose(total, weights @ rows.read(0, 24_000))


def killing(process, stage):
    def progress(now, done, total):
        if now == stage and 0 < done < total:
            process.kill()

    return replace(SMALL_BLOCKS, progress=progress)


def test_a_killed_worker_changes_no_selection(cluster, large):
    data, victim, decisions = open_dataset([str(large)]), cluster.workers[0], []
    for stage in (None, "Judging"):
        with on_cluster(cluster.address, killing(victim, stage)) as runner:
            rng = np.random.default_rng(0)
            decisions.append(weighted_filter(data.rows, data.labels, WeightedSettings(), rng, runner))
    assert victim.wait(10) == -signal.SIGKILL
    assert decisions[0].cut.selected.any()
    np.testing.assert_array_equal(decisions[0].cut.selected, decisions[1].cut.selected)
    np.testing.assert_array_equal(decisions[0].scores.p_clean, decisions[1].scores.p_clean)


def test_a_killed_worker_takes_no_part_of_a_total_with_it(cluster, large):
    rows, weights, victim = open_dataset([str(large)]).rows, np.linspace(1, 2, 24_000), cluster.workers[0]
    with on_cluster(cluster.address, killing(victim, "Adding")) as runner:
        total = runner.total("Adding", rows, cluster_tools.slow_sum, weights)
    assert victim.wait(10) == -signal.SIGKILL
    np.testing.assert_allclose(total, weights @ rows.read(0, 24_000))


@pytest.fixture
def watched(cluster):
    """A runner that fails where it would hang."""
    deadline = time.monotonic() + cluster_tools.PATIENCE

    def progress(stage, done, total):
        assert time.monotonic() < deadline, "the run hangs"

    with on_cluster(cluster.address, replace(SMALL_BLOCKS, progress=progress)) as runner:
        yield runner
    cluster.lift_memory_limits()


def test_the_others_do_the_work_of_a_paused_worker(cluster, large, watched):
    rows, work = open_dataset([str(large)]).rows, partial(cluster_tools.outgrowing_memory, [cluster.workers[0].pid])
    np.testing.assert_array_equal(watched.gather("", rows, work), rows.read(0, 24_000)[:, 0])
    assert set(watched.gather("", rows, cluster_tools.process_and_threads)[:, 0]) == {cluster.workers[1].pid}


def test_every_worker_pauses(spr, cluster, large, watched, impatient):
    work = partial(cluster_tools.outgrowing_memory, [worker.pid for worker in cluster.workers])
    with pytest.raises(SprError, match="paused at its memory limit"):
        watched.gather("", open_dataset([str(large)]).rows, work)
    refused(spr("select", large, "--scheduler", cluster.address), 1, "paused at its memory limit", "--memory")


def test_a_scheduler_of_another_dask_version(spr, noisy_file, tmp_path):
    # As 2025.1.0 does, it fails on the argument with which later clients greet it.
    older = """
def dask_setup(scheduler):
    scheduler.handlers["versions"] = lambda: {"packages": {"distributed": "2025.1.0"}}
    scheduler.handlers["identity"] = lambda: scheduler.identity()
"""
    with cluster_tools.scheduler_with(tmp_path, older) as address:
        outcome = spr("select", noisy_file, "--scheduler", address)
    refused(outcome, 2, "runs Dask 2025.1.0, but this is Dask 20", "install the same")


def test_a_near_dask_version_is_named_only_if_the_run_fails(cluster, large, monkeypatch):
    monkeypatch.setattr(
        "distributed.versions.get_versions", lambda *_, **__: {"packages": {"distributed": "0.9"}, "host": {}}
    )
    rows = open_dataset([str(large)]).rows
    with on_cluster(cluster.address, SMALL_BLOCKS) as runner:
        np.testing.assert_allclose(runner.gather("", rows, partial(np.sum, axis=1)), rows.read(0, 24_000).sum(axis=1))
        with pytest.raises(SprError, match=r"out of bounds.* runs Dask 20.*this is Dask 0\.9"):
            runner.gather("", rows, partial(np.take, indices=10**9))


def test_bad_rows_on_a_worker_read_as_they_do_here(spr, cluster, make_noisy, tmp_path):
    data = make_noisy(rows=20_000)
    data.features[700, 2] = np.nan  # between the rows that the client probes
    path = data.write(tmp_path / "nan.h5")
    remote = spr("select", path, "--scheduler", cluster.address)
    refused(remote, 2, "row 700")
    assert remote.stderr == spr("select", path).stderr


def test_files_that_workers_cannot_see_or_see_differently(spr, cluster, noisy, tmp_path):
    for name in ("mounted", "elsewhere"):
        (tmp_path / name).mkdir()
    path = noisy.write(tmp_path / "mounted" / "x.h5")
    refused(spr("select", path, "--scheduler", cluster.address), 2, "cannot see", str(path))
    other = noisy.write(tmp_path / "elsewhere" / "x.h5", features=-noisy.features)
    os.utime(other, (1e9, 1e9))
    refused(spr("select", path, "--scheduler", cluster.address), 2, "A worker sees another", str(path))


def test_a_pipe_cannot_reach_the_workers(cluster, noisy_file):
    command = [sys.executable, "-m", "spr_cli", "select", "-", "--scheduler", cluster.address]
    done = subprocess.run(command, input=noisy_file.read_bytes(), capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1)
    assert b"Workers cannot read standard input" in done.stderr


def test_ctrl_c_leaves_no_work_behind(cluster, large, tmp_path):
    words = ["path", large, "--pieces", "--out", tmp_path / "out.csv"]
    command = [sys.executable, "-m", "spr_cli", *words, "--scheduler", cluster.address]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    until(lambda: not cluster.tasks(), "an idle cluster")
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as run:
        until(lambda: cluster.tasks() > 4, "the work to start")
        run.send_signal(signal.SIGINT)
        assert (run.communicate(timeout=30)[1], run.returncode) == (b"", -signal.SIGINT)
    until(lambda: not cluster.tasks(), "the work to end")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", ["silent", "gone"])
def test_a_scheduler_lost_in_the_middle(cluster, large, monkeypatch, fault):
    def progress(stage, done, total):
        if done:
            monkeypatch.setattr(connection, "ANSWER_SECONDS", 1)
            relay.close() if fault == "gone" else setattr(relay, "frozen", True)

    monkeypatch.setattr(connection, "CLOSE_SECONDS", 0.2)
    with (
        closing(Relay(cluster.address)) as relay,
        on_cluster(relay.address, replace(SMALL_BLOCKS, progress=progress)) as runner,
        pytest.raises(SprError, match=r"has not answered|was lost"),
    ):
        runner.total("", open_dataset([str(large)]).rows, cluster_tools.slow_sum, np.ones(24_000))


def test_losing_every_worker_and_then_having_none(spr, cluster, large, impatient):
    def progress(stage, done, total):
        if done:
            cluster.remove(*cluster.workers)

    with (
        on_cluster(cluster.address, replace(SMALL_BLOCKS, progress=progress)) as runner,
        pytest.raises(SprError, match="lost all its workers"),
    ):
        runner.total("", open_dataset([str(large)]).rows, cluster_tools.slow_sum, np.ones(24_000))
    refused(spr("select", large, "--scheduler", cluster.address), 1, "no workers", "dask worker")


def test_a_worker_without_spr(spr, scheduler, noisy_file, tmp_path):
    (tmp_path / "spr_cli.py").write_text("raise ModuleNotFoundError(\"No module named 'spr_cli'\")")
    (worker,) = scheduler.add_workers(1, first_on_path=tmp_path)
    outcome = spr("select", noisy_file, "--scheduler", scheduler.address)
    scheduler.remove(worker)
    refused(outcome, 2, "The worker at tcp://127.0.0.1:", "cannot load spr", "No module named")


def test_a_worker_with_other_code_at_the_start_or_later(spr, scheduler, noisy_file, tmp_path):
    shutil.copytree(Path(spr_cli.__file__).parent, tmp_path / "spr_cli")
    with open(tmp_path / "spr_cli" / "rows.py", "a") as file:
        file.write("GAP_VALUES = 1\n")
    if not scheduler.workers:
        scheduler.add_workers(1)
    with on_cluster(scheduler.address, SMALL_BLOCKS) as runner:
        scheduler.remove(*scheduler.workers)
        (worker,) = scheduler.add_workers(1, first_on_path=tmp_path)
        with pytest.raises(SprError, match="joined during the run has spr"):
            runner.gather("", open_dataset([str(noisy_file)]).rows, np.asarray)
    outcome = spr("select", noisy_file, "--scheduler", scheduler.address)
    scheduler.remove(worker)
    refused(outcome, 2, "The worker at", "install the same spr")


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_an_unreachable_scheduler(spr, noisy_file, monkeypatch, listens):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        refused(spr("select", noisy_file, "--scheduler", address), 1, "No Dask scheduler answers", address)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:99999", "tcp://127.0.0.1:port"])
def test_what_is_no_address(spr, noisy_file, address):
    refused(spr("select", noisy_file, "--scheduler", address), 2, "tcp://HOST:8786")


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_whole_numbers_travel_small_and_arrive_unchanged(dtype):
    rng = np.random.default_rng(0)
    small = [
        np.flatnonzero(rng.random(9000) < 0.7),
        np.full(5000, -3),
        *(rng.integers(k, 128, 5000) for k in (0, -128)),
    ]
    edges = [np.resize(pair, 5000) for pair in ([0, 255], [0, 256], [-1, 128], [-129, 0], [-32768, 32767])]
    for values in small + edges:
        arrived = unpack(pack(values.astype(dtype)))
        assert arrived.dtype == dtype
        assert arrived.flags.writeable
        np.testing.assert_array_equal(arrived, values)
    assert all(len(pack(values.astype(dtype))) < 1.1 * len(values) for values in small)
