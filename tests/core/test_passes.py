"""--jobs and --memory: what they bound, and what they leave alone."""

import threading
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import threadpoolctl

import spr_cli
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.scorers.features import FeatureMap, MappedRows

MIB = 1 << 20


def threads(_=None):
    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    with threadpoolctl.threadpool_limits(3, "blas"):
        if threads() != {3}:
            pytest.skip("this BLAS has no adjustable threads")
        yield


@dataclass
class Shaped:
    shape: tuple[int, int]
    grain: int = 1


@pytest.mark.parametrize("classes", [3, 20])
def test_neither_jobs_nor_memory_changes_the_selection(spr, make_noisy, tmp_path, classes):
    path = make_noisy(rows=12_000, dims=192, classes=classes, spread=4).write(tmp_path / "x.h5")
    settings = [("--jobs", 1), ("--jobs", 3), ("--jobs", 7, "--memory", "16M")]
    first, *others = (spr("select", path, *words).indices for words in settings)
    assert len(first) > 6000
    assert all(len(np.setxor1d(first, other)) <= 3 for other in others)


@pytest.mark.parametrize(("columns", "width"), [(64, 0), (512, 100), (4096, 0), (60_000, 0), (16, 50_000)])
@pytest.mark.parametrize("grain", [1, 48, 1024])
def test_blocks_fit_the_budget(columns, width, grain):
    step = Runner(jobs=4, memory=256 * MIB).block_rows(Shaped((10**7, columns), grain), width)
    assert MIB <= step * 4 * (columns + width) <= 4 * MIB
    assert step < grain or step % grain == 0


def test_a_long_table_lengthens_the_blocks_only_within_the_budget():
    rows, ample, tight = Shaped((10**6, 512)), Runner(jobs=2, memory=1024 * MIB), Runner(jobs=2, memory=64 * MIB)
    assert ample.block_rows(rows, 1000) < ample.with_table(5000).block_rows(rows, 1000) == 5000
    assert tight.with_table(5000).block_rows(rows, 1000) == tight.block_rows(rows, 1000)
    assert ample.with_table(50).block_rows(rows, 1000) == ample.block_rows(rows, 1000)


def test_rows_that_are_folded_are_read_in_parts_of_a_blocks_size():
    table, sizes = np.random.default_rng(0).standard_normal((40, 13_000), np.float32), []

    class Watched(ArrayRows):
        def read(self, start, stop):
            sizes.append(stop - start)
            return super().read(start, stop)

    features = FeatureMap.fit(table, np.random.default_rng(0))
    block = MappedRows(Watched(table), features).read(3, 40)
    np.testing.assert_array_equal(block, features(table[3:]))
    assert max(sizes) * table.shape[1] <= block.size


def peak_of(spr, *words):
    tracemalloc.start()
    try:
        assert spr(*words).status == 0
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_budget_keeps_the_features_out_of_memory(spr, make_noisy, tmp_path):
    data = make_noisy(rows=60_000, dims=192, noise=0)
    path = data.write(tmp_path / "x.h5")
    assert peak_of(spr, "select", path, "--memory", "1G") > data.features.nbytes > 40 * MIB
    assert peak_of(spr, "select", path, "--memory", "16M") < 16 * MIB


def test_one_blas_thread_in_a_pass_and_jobs_between(three_threads):
    with blas_threads(2):
        assert list(Runner(2).map(threads, range(3))) == [{1}] * 3
        assert threads() == {2}
    with blas_threads(8):
        assert threads() == {3}


def test_one_job_starts_no_thread():
    assert set(Runner(1).map(lambda _: threading.get_ident(), range(3))) == {threading.get_ident()}


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_command_holds_blas_to_its_jobs(spr, noisy_file, three_threads, monkeypatch, jobs):
    seen, cholesky = set(), np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda table: seen.update(threads()) or cholesky(table))
    assert spr("select", noisy_file, "--jobs", jobs).status == 0
    assert (max(seen), threads()) == (jobs, {3})


def test_libraries_are_not_looked_for_at_each_pass(monkeypatch):
    rows = ArrayRows(np.ones((5, 2)))
    Runner().total("", rows, np.sum)
    monkeypatch.setattr(threadpoolctl, "ThreadpoolController", None)
    assert Runner().total("", rows, np.sum) == 10


def test_the_functions_leave_blas_as_they_found_it(noisy, three_threads):
    spr_cli.select(noisy.features, noisy.labels, jobs=1)
    assert threads() == {3}
    noisy.features[5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        spr_cli.select(noisy.features, noisy.labels)
    assert threads() == {3}


def test_an_unfinished_pass_does_not_outlast_its_run(three_threads):
    with blas_threads(2):
        unfinished = Runner(2).map(abs, range(9))
        next(unfinished)
    assert threads() == {3}
    unfinished.close()
    assert threads() == {3}


def test_callers_in_two_threads_may_end_in_any_order(three_threads):
    began, may_end = threading.Event(), threading.Event()

    def second():
        with blas_threads(2):
            began.set()
            may_end.wait(30)

    other = threading.Thread(target=second)
    with blas_threads(1):
        other.start()
        began.wait(30)
    meanwhile = threads()
    may_end.set()
    other.join()
    assert (meanwhile, threads()) == ({2}, {3})


def test_overlapping_passes_may_end_in_the_order_in_which_they_began(three_threads):
    runner = Runner(2)
    assert len(list(zip(runner.map(abs, range(5)), runner.map(abs, range(5)), strict=True))) == 5
    assert threads() == {3}
