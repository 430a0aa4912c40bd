"""The second process: what it passes on, what it imports, and when it ends."""

import os
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from spr_cli.core.errors import InputError, SprError
from spr_cli.core.runtime.worker_process import call_in_worker
from spr_cli.published.path.settings import PathSettings

SCRIPT = """
import os, time
from functools import partial
from spr_cli.core.runtime.worker_process import call_in_worker
with open("starts", "a") as file:
    file.write("started")
call_in_worker(partial(os.open, "pipe", os.O_WRONLY))
print("ready", flush=True)
time.sleep(60)
"""


def test_a_process_passes_on_errors_is_replaced_when_lost_and_ends_with_its_thread():
    with ThreadPoolExecutor(1) as thread:
        with pytest.raises(InputError, match=r"^dims must") as caught:
            thread.submit(call_in_worker, partial(PathSettings, dims=0)).result()
        assert caught.value.kind == "out_of_range"
        with pytest.raises(SprError, match="was lost"):
            thread.submit(call_in_worker, partial(os._exit, 1)).result()
        child = thread.submit(call_in_worker, os.getpid).result()
    assert child != os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_worker_imports_none_of_the_users_files_and_ends_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (folder := tmp_path / "data").mkdir()
    (folder / "pickle.py").write_text("raise SystemExit")
    os.mkfifo(folder / "pipe")  # the worker holds it open for as long as it lives
    pipe = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], cwd=folder, stdout=subprocess.PIPE) as parent:
        said, closed_early = parent.stdout.readline(), select.select([pipe], [], [], 0)[0]
        parent.kill()
    closed = select.select([pipe], [], [], 30)[0]
    os.close(pipe)
    assert (said, closed_early, closed) == (b"ready\n", [], [pipe])
    assert (folder / "starts").read_text() == "started"
