"""A program that answers the questions of `spr fix`. This one looks up labels that are known to be true.

    spr fix sample_data/feats.h5 --ask "python examples/checker.py sample_data/feats.h5 true_labels" --out fixed.h5

To ask a language model or a database, rewrite `answer`. What `spr` proves is agreement with this program, so it must
be more reliable than the labels are.
"""

import json
import sys

import h5py


def answer(question: dict, truth: h5py.Dataset) -> str:
    """One of question["classes"], "(no class)" if none fits, or "" to pass."""
    # Your call goes here. A database can look up question["id"]. A language model needs question["classes"] and
    # question["shown"], which has the columns of --show; keep question["label"] from it, or it will tend to agree.
    return str(truth[question["row"]])


def main(path: str, name: str) -> None:
    sys.stdout.reconfigure(encoding="utf-8")
    with h5py.File(path) as file:
        # spr starts the program for each batch, and reads an answer for each line. Print anything else to stderr.
        for line in sys.stdin:
            print(answer(json.loads(line), file[name]))


if __name__ == "__main__":
    main(*sys.argv[1:])
