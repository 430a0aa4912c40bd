"""Files, turned into rows and labels."""

from spr_cli.data.address import source_files
from spr_cli.data.columns import read_groups, read_ids, read_labels, read_truth
from spr_cli.data.dataset import Dataset, Shard, StoredLabels, Truth
from spr_cli.data.from_arrays import dataset_from_arrays, groups_from_array, rows_from_array, truth_from_array
from spr_cli.data.from_files import Features, open_dataset, open_features
from spr_cli.data.index_lists import read_index_list
from spr_cli.data.sheets import read_table

__all__ = [
    "Dataset",
    "Features",
    "Shard",
    "StoredLabels",
    "Truth",
    "dataset_from_arrays",
    "groups_from_array",
    "open_dataset",
    "open_features",
    "read_groups",
    "read_ids",
    "read_index_list",
    "read_labels",
    "read_table",
    "read_truth",
    "rows_from_array",
    "source_files",
    "truth_from_array",
]
