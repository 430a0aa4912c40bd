"""Run `spr` over and over in the current folder, killing it a little later each time as it writes.

    python kill_at_each_step.py SIGNAL STRIDE WORD...

Each run is a fork that sends itself the signal at the Nth line that the writing code executes. The folder is
emptied of new files, and its old ones restored, before each. A line of JSON tells what each run left behind.
"""

import hashlib
import itertools
import json
import os
import signal
import sys
from pathlib import Path

from spr_cli.cli import main
from spr_cli.cli.boundary import run
from spr_cli.selection.methods import Method

WRITERS = ("outputs.py", "targets.py", "hdf5.py", "index_lists.py")


def decide_once():
    decide, made = Method.decide, []

    def remembered(*arguments, **keywords):
        made[:] = made or [decide(*arguments, **keywords)]
        return made[0]

    Method.decide = remembered


def die_at(step, number):
    steps = itertools.count()

    def on_line(frame, event, argument):
        if next(steps) == step:
            os.kill(os.getpid(), number)
        return on_line

    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename.endswith(WRITERS) else None)


def report(status):
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in Path().iterdir()}
    print(json.dumps({"status": status, "files": files}), flush=True)


if __name__ == "__main__":
    number, stride, sys.argv[1:] = signal.Signals[sys.argv[1]], int(sys.argv[2]), sys.argv[3:]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    earlier = {path: path.read_bytes() for path in Path().iterdir()}
    report(None)
    decide_once()
    run(sys.argv[1:])  # loads the modules, so that the forks are quick
    for step in itertools.count(0, stride):
        for path in Path().iterdir():
            path.unlink()
        for path, content in earlier.items():
            path.write_bytes(content)
        if not (child := os.fork()):
            die_at(step, number)
            main()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report(status)
        if status >= 0:
            break
