"""Write a PyTorch network's features and labels as spr's input, a batch at a time, so they need not fit in memory.

    write_features(backbone, dataset, "export.h5")

    spr select export.h5 --q 0.1 --out clean.npy

    clean = torch.utils.data.Subset(dataset, np.load("clean.npy").tolist())

The backbone is a network without its last layer. One that was trained on these labels has memorised the wrong ones,
so use a pretrained one, or see training_loop.py.
"""

import h5py
import torch
from torch.utils.data import DataLoader, Dataset


def write_features(backbone: torch.nn.Module, dataset: Dataset, path: str) -> None:
    backbone.eval()
    with h5py.File(path, "w") as file, torch.inference_mode():
        start = 0
        # spr answers with positions in the file, so the loader must not shuffle or drop rows.
        for inputs, labels in DataLoader(dataset, batch_size=256, shuffle=False):
            features = backbone(inputs).flatten(1).float().cpu().numpy()
            if start == 0:
                file.create_dataset("features", (len(dataset), features.shape[1]), "float32")
                file.create_dataset("labels", (len(dataset),), "int64")
            file["features"][start : start + len(labels)] = features
            file["labels"][start : start + len(labels)] = labels.numpy()
            start += len(labels)
