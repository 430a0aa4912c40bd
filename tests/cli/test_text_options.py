"""--delimiter, --encoding and --decimal, from the command line to the readers."""

import numpy as np
import pandas as pd
import pytest
from source_tools import X, Y, in_empty_folder  # noqa: F401

from spr_cli.cli.app import build_app
from spr_cli.cli.boundary import run


def leaves(command):
    children = [command.get_command(None, word) for word in getattr(command, "commands", ())]
    return [leaf for child in children for leaf in leaves(child)] or [command]


def test_every_command_has_each_once():
    for command in leaves(build_app()):
        assert {option.name for option in command.params} > {"delimiter", "encoding", "decimal"}


@pytest.mark.parametrize("command", [["inspect"], ["audit", "draw", "-n", "50"]])
def test_they_reach_the_readers_for_one_run(command, capfd):
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(label=np.array(["кот", "пёс"])[Y % 2])
    table.to_csv("a.csv", sep=":", decimal=",", encoding="koi8-r", index=False)
    assert run([*command, "a.csv", "--delimiter", ":", "--encoding", "koi8-r", "--decimal", ","]) == 0
    assert "пёс" in capfd.readouterr().out
    run([*command, "a.csv"])
    assert "пёс" not in capfd.readouterr().out


@pytest.mark.parametrize("words", [["--delimiter", "||"], ["--encoding", "base64"], ["--decimal", ";"]])
def test_values_that_cannot_be_meant(words, capfd):
    assert run(["inspect", "a.csv", *words]) == 2
    assert words[0] in capfd.readouterr().err
