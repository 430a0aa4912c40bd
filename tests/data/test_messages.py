"""Warnings and errors about inputs carry a kind and fields, and each front end spells the options its own way."""

import numpy as np
import pytest
from source_tools import X, Y, h5, in_empty_folder, npy  # noqa: F401

from spr_cli.core.errors import InputError
from spr_cli.core.messages import with_flags
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import open_dataset
from spr_cli.data.inspection import inspect_sources


def test_a_warning_has_its_kind_and_fields():
    (warning,) = open_dataset([h5(sets={"features": X, "labels": np.r_[-1, Y[1:]]})]).warnings
    assert (warning.kind, warning.fields["count"], warning.fields["markers"]) == ("unlabelled_rows", 1, "-1")
    assert "set --unlabelled to ''" in with_flags(warning)


def test_options_are_spelled_two_ways_and_file_names_one_way():
    with pytest.raises(InputError) as caught:
        open_dataset([npy("{a} --labels.npy", Y)])
    assert str(caught.value).endswith("then labels='{a} --labels.npy'.")
    assert with_flags(caught.value.message).endswith("then --labels {a} --labels.npy.")


def test_inspection_keeps_the_message_of_a_refusal():
    (refusal,) = inspect_sources([npy("x.npy", X)], None, None, Runner(), quick=True).refusals
    assert refusal.kind == "no_labels"
    assert "--labels FILE or --labels :NAME" in with_flags(refusal)
