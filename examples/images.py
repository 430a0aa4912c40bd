"""Labelled images for the training loop, and labels with known noise."""

import gzip
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
IDX_FILES = {
    "x_train": "train-images-idx3-ubyte.gz",
    "y_train": "train-labels-idx1-ubyte.gz",
    "x_test": "t10k-images-idx3-ubyte.gz",
    "y_test": "t10k-labels-idx1-ubyte.gz",
}


class DataError(Exception):
    """The message names the cause and the way out."""


@dataclass(frozen=True)
class Images:
    """Images are float32, shaped (n, channels, height, width). Labels count from 0."""

    train: Tensor
    labels: Tensor
    test: Tensor
    test_labels: Tensor
    classes: int
    clean: Tensor | None = None  # which labels are right; known only when we made the noise
    held_out: Tensor | None = None  # images that are never trained on,
    held_out_labels: Tensor | None = None  # and their given labels, right or wrong


def load(path: Path, rows: int | None = None) -> Images:
    """Read a folder of MNIST-style files or an NPZ file, and keep the first `rows` training images."""
    try:
        arrays = {name: read_idx(path / file) for name, file in IDX_FILES.items()} if path.is_dir() else read_npz(path)
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise DataError(
            f"Cannot read {path}: {error}. Install Debian's dataset-fashion-mnist, or give --data a folder "
            f"of MNIST-style files or an NPZ file with {', '.join(IDX_FILES)}."
        ) from error
    for part in ("train", "test"):
        x, y = arrays[f"x_{part}"], arrays[f"y_{part}"]
        if x.ndim not in (3, 4) or y.size != len(x) or not len(x) or x.shape[1:] != arrays["x_train"].shape[1:]:
            raise DataError(
                f"{path}: x_{part} is {x.shape} and y_{part} is {y.shape}. Give one label for each image, and "
                "all images in one shape: (n, height, width) or (n, height, width, channels)."
            )
    train, test = channels_first(arrays["x_train"][:rows]), channels_first(arrays["x_test"])
    names, codes = np.unique(np.append(arrays["y_train"][:rows], arrays["y_test"]), return_inverse=True)
    labels, test_labels = torch.from_numpy(codes).split([len(train), len(test)])
    mean, spread = train.mean(), train.std()
    return Images((train - mean) / spread, labels, (test - mean) / spread, test_labels, len(names))


def read_idx(path: Path) -> np.ndarray:
    """An IDX file of bytes: its fourth byte counts the dimensions, whose sizes follow."""
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    with np.lib.npyio.NpzFile(path, allow_pickle=False) as file:
        return {name: file[name] for name in IDX_FILES}


def channels_first(images: np.ndarray) -> Tensor:
    return torch.from_numpy(images.astype(np.float32).reshape(*images.shape[:3], -1)).permute(0, 3, 1, 2)


def with_noise(images: Images, noise: str, rate: float, seed: int) -> Images:
    """Take the training labels as true, and let `spr corrupt` spoil some. It compares classes by their pixels."""
    with tempfile.TemporaryDirectory() as folder:
        source, noisy = Path(folder, "true.npz"), Path(folder, "noisy.h5")
        np.savez(source, features=images.train.flatten(1).numpy(), labels=images.labels.numpy())
        options = [f"--noise={noise}", f"--rate={rate}", f"--seed={seed}", f"--out={noisy}", "--quiet"]
        done = subprocess.run([sys.executable, "-m", "spr_cli", "corrupt", source, *options], stderr=subprocess.PIPE)
        if done.returncode:
            raise DataError(done.stderr.decode(errors="replace").strip())
        with h5py.File(noisy) as file:
            labels = torch.from_numpy(file["labels"][:]).long()
    return replace(images, labels=labels, clean=labels == images.labels)


def hold_out(images: Images, share: float) -> Images:
    """Set aside this share of the training rows. Which rows depends only on how many there are."""
    order = torch.randperm(len(images.labels), generator=torch.Generator().manual_seed(0))
    held, kept = order.tensor_split([round(share * len(order))])
    if not len(held) or not len(kept):
        raise DataError(f"Holding out {share} of {len(order)} rows leaves one part empty. Change --hold-out.")
    return replace(
        images,
        train=images.train[kept],
        labels=images.labels[kept],
        clean=None if images.clean is None else images.clean[kept],
        held_out=images.train[held],
        held_out_labels=images.labels[held],
    )
