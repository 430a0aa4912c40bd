import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "export_features.py"


@pytest.mark.torch
def test_the_list_picks_the_same_rows_of_the_torch_data_set(spr, sample, tmp_path):
    torch = pytest.importorskip("torch")
    x, y = (sample.with_name(f"{name}.npy") for name in "xy")
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(np.load(x)).float(), torch.from_numpy(np.load(y)))
    runpy.run_path(str(EXAMPLE))["write_features"](torch.nn.Identity(), dataset, tmp_path / "export.h5")

    assert spr("select", tmp_path / "export.h5", "--q", 0.1, "--out", tmp_path / "clean.npy").status == 0
    clean = torch.utils.data.Subset(dataset, np.load(tmp_path / "clean.npy").tolist())
    direct = spr("select", x, "--labels", y).indices
    assert clean.indices == direct.tolist()
    assert [int(label) for _, label in clean] == np.load(y)[direct].tolist()
