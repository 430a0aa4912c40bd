"""The training loop. It needs PyTorch, so it runs only on request: pytest -m torch."""

import gzip
import importlib
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import spr_cli

pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore::spr_cli.SprWarning"),
]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    names = ("images", "network", "training_loop", "compare", "compare_report")
    importlib.import_module("torch").set_num_threads(1)
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


@pytest.fixture
def data(tmp_path):
    """Colour images of an odd size, with text labels: a pattern for each class, under static."""
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=800)
    x = 0.4 * rng.standard_normal((4, 9, 10, 3))[classes] + rng.standard_normal((800, 9, 10, 3))
    y = np.array(["ant", "bee", "cat", "dog"])[classes]
    np.savez(tmp_path / "data.npz", x_train=x[:600], y_train=y[:600], x_test=x[600:], y_test=y[600:])
    return tmp_path / "data.npz"


@pytest.fixture
def noisy_images(example, data):
    return example.images.with_noise(example.images.load(data), "symmetric", 0.4, seed=0)


def rounds(example, images, **recipe):
    return [figures for figures, _ in example.training_loop.train(images, example.training_loop.Recipe(**recipe))]


def test_selecting_trains_a_better_network(example, noisy_images):
    plain = rounds(example, noisy_images, method="all", epochs=30)[-1]
    cleaned = rounds(example, noisy_images, epochs=30)[-1]
    assert (plain.fsr, plain.recall) == pytest.approx((0.4, 1))
    assert cleaned.fsr < 0.1
    assert cleaned.accuracy > plain.accuracy + 0.1


def test_no_network_judges_a_row_that_it_trained_on(example, noisy_images, monkeypatch):
    trained, judged = {}, []
    select_again = example.training_loop.select_again

    def train_epoch(network, rows):
        trained.setdefault(network, set()).update(rows.tolist())

    def watch(images, judges, *rest):
        judged.extend(judges)
        return select_again(images, judges, *rest)

    monkeypatch.setattr(example.network.Network, "train_epoch", train_epoch)
    monkeypatch.setattr(example.training_loop, "select_again", watch)
    rounds(example, noisy_images, epochs=1)
    assert sorted(row for _, rows in judged for row in rows.tolist()) == list(range(600))
    assert all(trained[network].isdisjoint(rows.tolist()) for network, rows in judged)


def test_a_refusal_keeps_the_previous_list(example, noisy_images, monkeypatch):
    def refuse(*_, **__):
        raise spr_cli.NothingSelected("No.")

    loop = example.training_loop.train(noisy_images, example.training_loop.Recipe(method="spr", epochs=2))
    first, _ = next(loop)
    monkeypatch.setattr(spr_cli, "select", refuse)
    with pytest.warns(spr_cli.SprWarning, match="keeps the previous list"):
        second, _ = next(loop)
    assert second.selected == first.selected < 600


def test_idx_files_keep_their_shape(example, tmp_path):
    path = tmp_path / "images.gz"
    path.write_bytes(gzip.compress(struct.pack(">4B3I", 0, 0, 8, 3, 2, 3, 4) + bytes(range(24))))
    assert np.array_equal(example.images.read_idx(path), np.arange(24).reshape(2, 3, 4))


def test_bad_data_is_explained(example, tmp_path):
    with pytest.raises(example.images.DataError, match="dataset-fashion-mnist"):
        example.images.load(tmp_path / "absent")
    x = np.zeros((5, 8, 8))
    np.savez(tmp_path / "short.npz", x_train=x, y_train=np.arange(4), x_test=x, y_test=np.arange(5))
    with pytest.raises(example.images.DataError, match="one label for each image"):
        example.images.load(tmp_path / "short.npz")


def test_the_comparison_resumes(example, data, tmp_path, monkeypatch, capsys):
    runs = tmp_path / "runs"
    monkeypatch.setattr(example.compare, "NOISES", {"40% uniform": ("symmetric", 0.4)})
    monkeypatch.setattr(sys, "argv", ["compare.py", f"--data={data}", f"--runs={runs}", "--epochs=3", "--threads=1"])
    example.compare.main()
    assert capsys.readouterr().err.count("Training") == 8
    next(runs.glob("*-spr-*.json")).unlink()
    example.compare.main()
    printed = capsys.readouterr()
    assert printed.err.count("Training") == 1
    assert "| Knockoffs-SPR |" in printed.out
    assert (runs / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_won_back_is_a_share_of_what_the_noise_cost(example):
    assert example.compare_report.won_back(0.8, all_rows=0.5, clean_rows=0.9) == pytest.approx(0.75)
    assert np.isnan(example.compare_report.won_back(0.8, all_rows=0.9, clean_rows=0.9))
