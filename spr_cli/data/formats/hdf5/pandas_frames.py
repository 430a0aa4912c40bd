"""What DataFrame.to_hdf writes: a block for each type of column, with the columns' names in another data set."""

from dataclasses import replace

from spr_cli.data.discovery import names
from spr_cli.data.formats.container import TEXT, Entry, Unreadable
from spr_cli.data.formats.metadata import all_values
from spr_cli.data.labels.values import as_text


def unreadable_frame(file: str, name: str, why: str) -> Entry:
    reason = f"{file}:{name} is a pandas frame {why}; convert it with pandas.read_hdf(FILE).to_parquet('a.parquet')."
    return Entry(file, f"{name}/features", (), TEXT, Unreadable(reason), layout="pandas frame")


def frame_entries(file: str, name: str, parts: dict[str, Entry]) -> list[Entry]:
    """A block of one column goes by that column's name, and a wider one is a table of features."""
    entries = []
    for key, block in parts.items():
        items = parts.get(key.replace("_values", "_items"))
        if not key.endswith("_values") or items is None:
            continue
        titles = [as_text(title) for title in all_values(items)]
        if len(block.shape) != 2 or block.width != len(titles) or items.dtype.kind == "O":
            return [unreadable_frame(file, name, "with columns of text or objects, which it keeps as a pickle")]
        if len(titles) > 1 and (beside := list(filter(names.is_beside_features, titles))):
            return [unreadable_frame(file, name, f"that keeps {beside[0]!r} in one block with other columns")]
        entries.append(replace(block, name=f"{name}/{titles[0] if len(titles) == 1 else key}"))
    return entries
