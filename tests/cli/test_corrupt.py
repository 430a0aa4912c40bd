import h5py
import numpy as np
import pytest


@pytest.fixture
def clean(make_noisy):
    return make_noisy(rows=1000, noise=0)


@pytest.fixture
def corrupt(spr, clean, tmp_path):
    def run(*words, **sets):
        done = spr("corrupt", clean.write(tmp_path / "in.h5", **sets), "--out", tmp_path / "out.h5", *words)
        assert (done.status, done.raw) == (0, b""), done.stderr
        with h5py.File(tmp_path / "out.h5") as file:
            return {name: values[:] for name, values in file.items()}

    return run


def moves(written):
    return {(a, b) for a, b in zip(written["true_labels"].tolist(), written["labels"].tolist(), strict=True) if a != b}


@pytest.mark.parametrize("noise", ["symmetric", "pair", "cyclic", "instance"])
def test_the_rate_is_exact_the_rest_is_copied_and_the_seed_decides(corrupt, clean, noise):
    words = ("--noise", noise, "--rate", 0.4)
    written = corrupt(*words, features=clean.features.astype(np.float16))
    assert written["features"].tobytes() == clean.features.astype(np.float16).tobytes()
    assert np.array_equal(written["true_labels"], clean.labels)
    assert np.count_nonzero(written["labels"] != clean.labels) == 400
    assert np.array_equal(corrupt(*words)["labels"], corrupt(*words)["labels"])
    assert not np.array_equal(corrupt(*words)["labels"], corrupt(*words, "--seed", 1)["labels"])


def test_each_kind_moves_labels_where_it_says(corrupt, clean):
    assert len(moves(corrupt("--rate", 0.4))) == 4 * 3
    assert moves(corrupt("--noise", "cyclic", "--rate", 0.4)) == {(0, 1), (1, 2), (2, 3), (3, 0)}
    on_a_line = clean.features + 1e4 + np.array([0, 50, 10, 70])[clean.labels, None]
    assert moves(corrupt("--noise", "pair", "--rate", 0.4, features=on_a_line)) == {(0, 2), (2, 0), (1, 3), (3, 1)}


def test_instance_noise_follows_the_features(corrupt, clean):
    labels = corrupt("--noise", "instance", "--rate", 0.2)["labels"]
    means = np.stack([clean.features[clean.labels == k].mean(axis=0) for k in range(4)])
    distance = ((clean.features[:, None] - means) ** 2).sum(axis=2)
    own, moved = distance[np.arange(1000), clean.labels], labels != clean.labels
    distance[np.arange(1000), clean.labels] = np.inf
    margin = distance.min(axis=1) - own
    assert np.array_equal(labels[moved], distance.argmin(axis=1)[moved])
    assert np.mean(margin[moved] < np.median(margin)) > 0.75


def test_a_map_takes_names_or_numbers_and_leaves_other_classes(corrupt, clean):
    names = np.array(["cat", "dog", "a:b, c", "car"], h5py.string_dtype())
    written = corrupt("--map", "cat:dog,1:0", "--map", "a:b, c->car", "--rate", 0.5, class_names=names)
    assert moves(written) == {(0, 1), (1, 0), (2, 3)}
    assert np.count_nonzero(written["labels"] != clean.labels) == round(0.5 * np.count_nonzero(clean.labels != 3))
    assert [name.decode() for name in written["class_names"]] == names.tolist()


@pytest.mark.parametrize("spelling", [[5, 70, 900, -1], [b"a", b"007", "é".encode(), b""]])
def test_labels_keep_their_spelling_and_unlabelled_rows_stay(corrupt, clean, spelling):
    labels = np.array(spelling)[clean.labels]
    written = corrupt("--rate", 1, labels=labels)
    assert written["true_labels"].tolist() == labels.tolist()
    assert moves(written) == {(a, b) for a in spelling[:3] for b in spelling[:3] if a != b}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--map 0:9", "The classes are '0', '1'"),
        ("--map 0:0", "exactly one other class"),
        ("--map 0:1,0:2", "exactly one other class"),
        ("--map 0:1 --noise cyclic", "--map does not apply"),
        ("--rate 40", "--rate"),
    ],
)
def test_bad_requests_write_nothing(spr, noisy_file, tmp_path, words, cause):
    done = spr("corrupt", noisy_file, "--rate", 0.4, "--out", tmp_path / "out.h5", *words.split())
    assert done.status == 2
    assert cause in done.stderr
    assert not (tmp_path / "out.h5").exists()


def test_noise_on_top_of_known_noise_is_pointed_out(spr, noisy_file, tmp_path):
    words = ("corrupt", noisy_file, "--rate", 0.1, "--out", tmp_path / "out.h5", "--quiet")
    assert "--labels :true_labels" in spr(*words).stderr
    assert spr(*words, "--labels", ":true_labels").stderr == ""
