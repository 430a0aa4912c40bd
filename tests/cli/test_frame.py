import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from spr_cli import __version__
from spr_cli.api.call import Call
from spr_cli.api.kinds import MEMORY
from spr_cli.cli.app import build_app
from spr_cli.selection.methods import Method

DOCS = Path(__file__).parents[2] / "docs"
LIST_IMPORTS = """
import sys
from spr_cli.cli.boundary import run
status = run(sys.argv[1:])
print(*{name.partition(".")[0] for name in sys.modules}, file=sys.stderr)
sys.exit(status)
"""


def imported_by(*words):
    done = subprocess.run([sys.executable, "-c", LIST_IMPORTS, *words], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_help_loads_no_numerical_library():
    modules = imported_by("--help")
    assert "click" in modules
    assert not modules & {"numpy", "h5py", "scipy", "rich"}


def test_a_plain_select_loads_only_what_it_uses(sample):
    modules = imported_by("select", sample, "--quiet")
    assert "h5py" in modules
    assert not modules & {
        "scipy",
        "rich",
        "hdf5plugin",
        "jinja2",
        "matplotlib",
        "pyarrow",
        "chardet",
        "dask",
        "sklearn",
    }


def test_version(spr):
    assert spr("--version").stdout == f"spr {__version__}\n"


def test_the_command_reference_is_that_of_the_help():
    page = runpy.run_path(DOCS / "make_commands.py")["page"]()
    assert (DOCS / "commands.md").read_text(encoding="utf-8") == page, "run `make docs`"


@pytest.mark.parametrize(
    "words",
    [
        *(["--q", value] for value in ("0", "1", "10", "nan", "10%")),
        *(["--memory", value] for value in ("4", "1K", "lots", "9" * 400 + "G")),
        *(["--out", value] for value in ("", "new/")),
        ["--jobs", "0"],
        ["--seed", "-1"],
        ["--method", "[red]"],
        ["--min-selected", "1.5"],
        ["--qq"],
    ],
)
def test_bad_usage_is_one_line_that_names_the_option(spr, words):
    done = spr("select", "a.h5", *words)
    assert (done.status, done.raw) == (2, b"")
    (line,) = done.stderr.splitlines()
    assert words[0] in line
    assert words[-1] in line


def commands(group, words=()):
    for word in group.commands:
        command = group.get_command(None, word)
        yield from commands(command, (*words, word)) if hasattr(command, "commands") else [((*words, word), command)]


def test_every_option_that_takes_one_value_refuses_a_second(spr):
    tried = set()
    for words, command in commands(build_app()):
        for option in command.params:
            if option.param_type_name == "option" and not (option.is_flag or option.multiple):
                done = spr(*words, f"{option.opts[-1]}", "1", f"{option.opts[0]}=1")
                assert (done.status, f"{option.opts[0]} is given 2 times" in done.stderr) == (2, True), words
                tried.add(option.opts[0])
    assert tried > {"--q", "--out", "--list", "--size", "--encoding", "--method", "--truth"}


def test_switches_and_lists_may_be_repeated(spr, noisy_file):
    done = spr("select", noisy_file, "--quiet", "--quiet", "--unlabelled", "8", "--unlabelled", "9")
    assert done.status == 0


@pytest.mark.parametrize("failure", [MemoryError(), RuntimeError("can't start new thread")])
@pytest.mark.parametrize("line", ["export a --list b --out c.h5", "audit certify a", "evaluate a --labels b --truth c"])
def test_advice_names_no_option_that_the_command_lacks(spr, monkeypatch, line, failure):
    def fail(self, stack):
        raise failure

    monkeypatch.setattr(Call, "begin", fail)
    done = spr(*line.split())
    assert (done.status, "Allow the process more" in done.stderr, "--" in done.stderr) == (1, True, False)


def test_a_mistyped_command_gets_a_suggestion(spr):
    assert "Did you mean 'review'" in spr("reviw").stderr


def test_sizes_are_binary():
    assert [MEMORY.check(text) for text in ("512M", "4g", "1.5GiB")] == [1 << 29, 1 << 32, 3 << 29]


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        (MemoryError(), 1, "--memory"),
        (ImportError("libhdf5.so: failed to map segment from shared object"), 1, "--memory"),
        (RuntimeError("can't start new thread"), 1, "--jobs"),
        (OSError(5, "Input/output error", "a.h5"), 1, "a.h5: Input/output error"),
        (EOFError("no data"), 1, "EOFError: no data"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_failure_in_the_work_has_its_status_and_leaves_nothing(spr, noisy_file, monkeypatch, failure, status, words):
    def fail(*arguments, **keywords):
        raise failure

    monkeypatch.setattr(Method, "decide", fail)
    done = spr("select", noisy_file, "--out", noisy_file.with_name("clean.txt"))
    assert done.status == status
    assert words in done.stderr
    assert ("Traceback" in done.stderr) == isinstance(failure, EOFError)
    assert list(noisy_file.parent.iterdir()) == [noisy_file]
