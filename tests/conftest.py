"""An in-process `spr`, and small seeded data with known noise."""

import contextlib
import hashlib
import io
import os
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest

from spr_cli.cli.boundary import run
from spr_cli.core.runtime import limits
from spr_cli.ranking.scorers import choice

ROOT = Path(__file__).parent.parent
# The folders whose tests run the whole method again and again, on the same rows.
OF_COMMANDS = {"api", "cli", "encoders", "fixing", "reports", "tests"}
SCORERS = {}

# A job in the background ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass(frozen=True)
class Outcome:
    status: int
    raw: bytes  # standard output
    stderr: str

    @property
    def stdout(self):
        return self.raw.decode()

    @property
    def indices(self):
        return np.array(self.raw.split(), dtype=np.int64)


@dataclass(frozen=True)
class Noisy:
    features: np.ndarray
    labels: np.ndarray
    true_labels: np.ndarray

    @property
    def clean(self):
        return self.labels == self.true_labels

    def write(self, path, **sets):
        """Save as HDF5. Keywords add data sets, or replace the usual three."""
        with h5py.File(path, "w") as file:
            for name, values in (vars(self) | sets).items():
                file[name] = values
        return path


@contextlib.contextmanager
def standard_input(content):
    with tempfile.TemporaryFile("w+") as file, pytest.MonkeyPatch.context() as patch:
        file.buffer.write(content)
        file.seek(0)
        saved = os.dup(0)
        os.dup2(file.fileno(), 0)
        patch.setattr(sys, "stdin", file)
        try:
            yield
        finally:
            os.dup2(saved, 0)
            os.close(saved)


def run_spr(*words, stdin=b""):
    with tempfile.TemporaryFile("w+") as out, io.StringIO() as err, standard_input(stdin):
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = run([str(word) for word in words])
        out.seek(0)
        return Outcome(status, out.buffer.read(), err.getvalue())


def noisy_blobs(rows=600, dims=8, classes=4, noise=0.2, spread=3.0, seed=0):
    """Gaussian classes whose centres lie `spread` from the origin, with uniform label noise."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((classes, dims))
    if classes <= dims:
        centres = np.linalg.qr(centres.T)[0].T
    centres *= spread / np.linalg.norm(centres, axis=1, keepdims=True)
    truth = rng.integers(classes, size=rows)
    labels = np.where(rng.random(rows) < noise, (truth + rng.integers(1, classes, rows)) % classes, truth)
    return Noisy((centres[truth] + rng.standard_normal((rows, dims))).astype(np.float32), labels, truth)


@pytest.fixture(autouse=True)
def _thrifty(request, monkeypatch):
    """The results are the same, in half of the time. Outside core/, a test of threads names its jobs."""
    if request.path.parent.name != "core":
        monkeypatch.setattr(limits, "own_cores", lambda: 1)
    if request.path.parent.name not in OF_COMMANDS or request.node.get_closest_marker("afresh"):
        return

    def remembered(sample, runner, fit=choice._best_linear):
        rest = vars(sample) | {"rows": sample.rows.read(0, len(sample.labels)), "memory": runner.memory}
        key = hashlib.sha1(b"|".join(np.asarray(each).tobytes() for each in rest.values())).digest()
        return SCORERS.get(key) or SCORERS.setdefault(key, fit(sample, runner))

    monkeypatch.setattr(choice, "_best_linear", remembered)


@pytest.fixture(scope="session")
def spr():
    """`spr("select", path, "--q", 0.1, stdin=b"")` gives an `Outcome`."""
    return run_spr


@pytest.fixture(scope="session")
def make_noisy():
    return noisy_blobs


@pytest.fixture
def noisy():
    return noisy_blobs()


@pytest.fixture
def noisy_file(noisy, tmp_path):
    return noisy.write(tmp_path / "noisy.h5")


@pytest.fixture(scope="session")
def sample():
    """The real sample: Fashion-MNIST embeddings with `features`, `labels`, `true_labels` and `class_names`."""
    return ROOT / "sample_data" / "feats.h5"


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """Work in an empty folder, with an empty cache of embeddings in `cache`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPR_CACHE_DIR", str(tmp_path / "cache"))
