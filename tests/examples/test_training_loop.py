"""The training loop. It needs PyTorch, so it runs apart from the other tests: make test-torch."""

import csv
import gzip
import importlib
import io
import struct
import sys
import warnings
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
    names = ("torch", "augment", "images", "network", "training_loop", "compare", "compare_report")
    importlib.import_module("torch").set_num_threads(1)
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


@pytest.fixture
def data(tmp_path):
    """Colour images of an odd size, with text labels: bands of colour for each class, under static."""
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=800)
    x = 0.4 * rng.standard_normal((4, 3, 1, 3)).repeat(3, axis=1)[classes] + rng.standard_normal((800, 9, 10, 3))
    y = np.array(["ant", "bee", "cat", "dog"])[classes]
    np.savez(tmp_path / "data.npz", x_train=x[:600], y_train=y[:600], x_test=x[600:], y_test=y[600:])
    return tmp_path / "data.npz"


@pytest.fixture
def noisy_images(example, data):
    return example.images.with_noise(example.images.load(data), "symmetric", 0.4, seed=0)


def rounds(example, images, **recipe):
    return [figures for figures, _ in example.training_loop.train(images, example.training_loop.Recipe(**recipe))]


def test_a_short_run_from_the_command_line(example, data, tmp_path, monkeypatch, capsys):
    options = f"--noise symmetric --rate 0.4 --epochs 3 --hold-out 0.2 --device cpu --threads 1 --save {tmp_path}/m.pt"
    monkeypatch.setattr(sys, "argv", ["training_loop.py", f"--data={data}", *options.split()])
    with warnings.catch_warnings():
        example.training_loop.main()
    *_, last = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert last["epoch"] == "3"
    assert float(last["fsr"]) < 0.1
    assert float(last["held_out_accuracy"]) < 0.7 < float(last["accuracy"])
    images = example.images.load(data)
    network = example.network.Network(images, example.network.Training())
    network.average.load_state_dict(example.torch.load(tmp_path / "m.pt", weights_only=True))
    assert network.accuracy(images.test, images.test_labels) == pytest.approx(float(last["accuracy"]))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--device abacus", "cannot use abacus"),
        ("--device cuda:99", "cannot use cuda:99"),
        ("--shift -1", "at least 0"),
        ("--method spr --assume class-noise", "only with --method weighted"),
    ],
)
def test_bad_options_are_explained(example, options, reason, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["training_loop.py", *options.split()])
    with pytest.raises(SystemExit):
        example.training_loop.parse_options()
    assert reason in capsys.readouterr().err


def test_shifts_and_flips_give_every_view_and_no_other(example):
    image = np.arange(40.0).reshape(2, 4, 5)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], mode="edge")
    windows = [padded[:, top : top + 4, left : left + 5] for top in range(3) for left in range(3)]
    example.torch.manual_seed(0)
    views = example.augment.flipped(example.augment.shifted(example.torch.tensor(image).expand(300, -1, -1, -1), 1))
    expected = {window[..., ::step].tobytes() for window in windows for step in (1, -1)}
    assert {view.numpy().tobytes() for view in views} == expected


def test_cut_mix_gives_the_donor_the_share_of_its_rectangle(example):
    example.torch.manual_seed(0)
    black, (own, donor) = example.torch.zeros(200, 3, 9, 10), example.torch.eye(2)[:, None].expand(2, 200, 2)
    mixed, targets = (part.numpy() for part in example.augment.cut_mix(black, own, black + 1, donor))
    area = mixed.any(axis=(1, 2)).sum(axis=1) * mixed.any(axis=(1, 3)).sum(axis=1) / 90
    assert mixed.mean(axis=(1, 2, 3)) == pytest.approx(area)
    assert targets == pytest.approx(np.column_stack([1 - area, area]), abs=1e-6)
    assert area.min() < 0.05 < 0.6 < area.max()


def test_only_rejected_rows_are_mixed_and_only_with_selected_ones(example, noisy_images, monkeypatch):
    selected, seen = example.torch.arange(600) < 200, []
    network = example.network.Network(noisy_images, example.network.Training())
    monkeypatch.setattr(network, "augmented", lambda rows: selected[rows, None, None, None].float().repeat(1, 1, 9, 9))
    monkeypatch.setattr(network, "step", lambda x, y: seen.append((x.mean((1, 2, 3)), y[:, 0])))
    monkeypatch.setattr(network.schedule, "step", lambda: None)
    example.torch.manual_seed(0)
    network.train_epoch(example.torch.arange(600), selected[:, None].float(), selected)
    pixels, targets = (np.concatenate(parts) for parts in zip(*seen, strict=True))
    assert pixels == pytest.approx(targets)
    assert 200 <= (pixels == 1).sum() < 205
    assert 160 < ((pixels > 0) & (pixels < 1)).sum() < 240


def test_a_rejected_label_keeps_only_its_chance_of_being_right(example):
    tensor = example.torch.tensor
    network = SimpleNamespace(images=SimpleNamespace(train=tensor([[0.2, 0.7, 0.1]] * 2)), outputs=lambda x: (None, x))
    choice = example.training_loop.Choice(selected=tensor([True, False]), p_clean=tensor([0.9, 0.25]))
    targets = example.training_loop.soft_targets(network, tensor([[0.0, 1, 0]] * 2), choice)
    assert targets.numpy() == pytest.approx(np.array([[0, 1, 0], [0.6, 0.25, 0.15]]))


@pytest.mark.parametrize(("steps", "kept"), [(0, 0.1), (90, 0.91), (100_000, 0.999)])
def test_the_average_follows_the_weights_ever_more_slowly(example, noisy_images, steps, kept):
    network = example.network.Network(noisy_images, example.network.Training())
    network.steps = steps
    before = {name: values.numpy().copy() for name, values in network.weights().items() if values.ndim}
    network.step(noisy_images.train[:32], noisy_images.labels[:32])
    for name, start in before.items():
        expected = kept * start + (1 - kept) * network.model.state_dict()[name].numpy()
        assert network.weights()[name].numpy() == pytest.approx(expected, abs=5e-7)


def test_every_arm_holds_out_the_same_rows(example, noisy_images):
    first, second = (example.images.hold_out(noisy_images, 0.2) for _ in range(2))
    assert first.held_out.equal(second.held_out)
    assert (len(first.train), len(first.held_out)) == (480, 120)

    def pairs(images, labels):
        return list(zip(images[:, 0, 0, 0].tolist(), labels.tolist(), strict=True))

    parts = pairs(first.train, first.labels) + pairs(first.held_out, first.held_out_labels)
    assert sorted(parts) == sorted(pairs(noisy_images.train, noisy_images.labels))
    with pytest.raises(example.images.DataError, match="one part empty"):
        example.images.hold_out(noisy_images, 0.0001)


def test_the_best_epoch_is_chosen_without_the_test_labels(example):
    run = {"rounds": [{"accuracy": a, "held_out_accuracy": h} for a, h in [(0.6, 0.3), (0.7, 0.5), (0.9, 0.4)]]}
    assert example.compare_report.at_best_epoch([run]).tolist() == [0.7]


def test_selecting_trains_a_better_network(example, noisy_images):
    training = {"epochs": 12, "shift": 0, "flip": False}  # so that a short run memorises
    plain = rounds(example, noisy_images, method="all", **training)[-1]
    cleaned = rounds(example, noisy_images, **training)[-1]
    assert (plain.fsr, plain.recall) == pytest.approx((0.4, 1))
    assert cleaned.fsr < 0.1
    assert cleaned.accuracy > plain.accuracy + 0.1


def test_no_network_judges_a_row_that_it_trained_on(example, noisy_images, monkeypatch):
    trained, judged = {}, []
    select_again = example.training_loop.select_again

    def train_epoch(network, rows, *_):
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
    assert capsys.readouterr().err.count("Training") == 6
    next(runs.glob("*-all-*.json")).unlink()
    example.compare.main()
    printed = capsys.readouterr()
    assert printed.err.count("Training") == 1
    assert "| The loop |" in printed.out
    assert (runs / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_won_back_is_a_share_of_what_the_noise_cost(example):
    assert example.compare_report.won_back(0.8, all_rows=0.5, clean_rows=0.9) == pytest.approx(0.75)
    assert np.isnan(example.compare_report.won_back(0.8, all_rows=0.9, clean_rows=0.9))
