"""Seeded property tests: what is written reads back, and damage gives a message or a result, never a traceback."""

import csv
import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save
from source_tools import X, Y, everything, in_empty_folder, npy, raw, spelled  # noqa: F401

from spr_cli.core.errors import InputError
from spr_cli.data import open_dataset, open_features, read_ids, read_index_list, read_labels, read_table
from spr_cli.data.address import parse_address
from spr_cli.data.labels.values import encode

seeded = settings(
    max_examples=100, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
ROWS = 12
PIECES = [*'\n\n\n\r,,;\t| "#[]{}:.-+e01239abé\ufeff\0', "label", "id", "NA", "sep=", "1e999", "# ", '{"x":', "null"]
NAME = st.text('ab 7,;\t|"\n#é外=', max_size=5).map(lambda text: f"q{text}".strip())


def read_every_way(name):
    readers = [
        lambda: everything(open_dataset([name]).rows),
        lambda: everything(open_features(name)),
        lambda: read_labels(name),
        lambda: read_labels(name, rows=3),
        lambda: read_ids(name, 2),
        lambda: read_index_list(name, 50),
        lambda: read_table(name),
    ]
    for read in readers:
        with suppress(InputError):
            read()


@seeded
@given(
    st.lists(NAME, min_size=2, max_size=4, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([("label",), ("id", "label"), ("label", "note", "id")]),
)
def test_what_the_csv_module_writes_reads_back(names, separator, end, encoding, quoting, header):
    labels = [names[k % len(names)] for k in range(ROWS)]
    text = io.StringIO()
    writer = csv.DictWriter(
        text, header, extrasaction="ignore", delimiter=separator, lineterminator=end, quoting=quoting
    )
    writer.writeheader()
    writer.writerows({"id": k, "label": label, "note": names[0]} for k, label in enumerate(labels))
    assert spelled(read_labels(raw("y", text.getvalue().encode(encoding)), rows=ROWS).labels) == labels


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from(["utf-8", "utf-16"]))
def test_any_text_is_read_or_refused(text, encoding):
    read_every_way(raw("t", text.encode(encoding)))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "y", "id", ""]), inner),
    max_leaves=12,
)


@seeded
@given(st.lists(JSON, min_size=1, max_size=3))
def test_any_json_is_read_or_refused(documents):
    read_every_way(raw("t", "\n".join(map(json.dumps, documents))))


def saved(write, *arrays, **named):
    write(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


SOUND = {
    "npy": saved(np.save, X[:ROWS, :3]),
    "npz": saved(np.savez, x=X[:ROWS, :3], y=Y[:ROWS].astype("U1")),
    "compressed npz": saved(np.savez_compressed, x=X[:ROWS, :3], y=Y[:ROWS]),
    "safetensors": save({"x": X[:ROWS, :3].copy(), "y": Y[:ROWS]}),
    "csv": saved(np.savetxt, np.c_[X[:ROWS, :3], Y[:ROWS]], fmt="%g", delimiter=",", header="a,b,c,label", comments=""),
}


@pytest.mark.parametrize("kind", SOUND)
@settings(seeded, max_examples=40)
@given(
    st.lists(st.tuples(st.integers(-120, 180), st.sampled_from(b"\0\xff\x80019-,'\"}OSV ")), max_size=3),
    st.integers(0, 3),
)
def test_a_damaged_file_is_read_or_refused(kind, edits, cut):
    content = bytearray(SOUND[kind])
    for place, byte in edits:
        content[place] = byte
    read_every_way(raw("t", bytes(content[: len(content) - cut**3])))


@seeded
@given(st.sampled_from(["i1", "u1", ">i2", "i8", "u8"]), st.data())
def test_encoding_keeps_every_value(dtype, data):
    kind = np.iinfo(dtype)
    values = data.draw(st.lists(st.integers(kind.min, kind.max) | st.integers(0, 3), min_size=2))
    distinct, places = encode("y", np.array_split(np.array(values, dtype), 2))
    assert [distinct[k] for k in places] == values
    assert len(distinct) == len(set(values))


@seeded
@given(st.text("a: -", max_size=4), st.text("b:/ ", min_size=1, max_size=4))
def test_a_file_name_may_hold_colons(file, name):
    file = npy(f"x{file}.npy", Y)
    assert parse_address(file) == (file, None)
    assert parse_address(f"{file}:{name}") == (file, name)
