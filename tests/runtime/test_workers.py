import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import weights, write_classes

import imagerec

UNGUARDED_SCRIPT = """
import os, multiprocessing, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
multiprocessing.set_start_method("{method}")
import imagerec
from imagerec.runtime import workers
workers.WORTH_FORKING = workers.WORTH_SPAWNING = workers.CHUNK_SECONDS = 0
print("top", flush=True)
imagerec.train("data", "parallel.npz", epochs=1, threads=3, cache=False)

parent = os.getpid()
def die_in_a_worker(chunk):
    return chunk if os.getpid() == parent else os._exit(9)
try:
    list(workers.map_chunks(die_in_a_worker, "abcdefghij", 1, 2))
except imagerec.ImagerecError as error:
    print(error)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"] if hasattr(os, "fork") else ["spawn"])
def test_workers_from_an_unguarded_script(method):
    write_classes("data", 10)
    Path("script.py").write_text(UNGUARDED_SCRIPT.format(method=method))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60)
    assert done.stdout.count("top") == 1
    assert "decoding images died" in done.stdout, done.stderr
    imagerec.train("data", epochs=1, threads=1)
    assert (weights() == weights("parallel.npz")).all()


ORPHAN_SCRIPT = """
import os, sys, time, types
from imagerec.runtime import workers
parent = os.getpid()
if os.fork() == 0:
    if sys.argv[1] == "win32":
        workers.sys, os.getppid = types.SimpleNamespace(platform="win32"), lambda: parent
    workers._prepare_worker(parent)
    print("ready", flush=True)
    time.sleep(20)
    print("still here", flush=True)
else:
    time.sleep(20)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="The script forks.")
@pytest.mark.parametrize("platform", ["posix", "win32"])
def test_a_worker_does_not_outlive_a_killed_parent(platform):
    words = [sys.executable, "-c", ORPHAN_SCRIPT, platform]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "ready\n"
        parent.kill()
        parent.wait()
        assert parent.stdout.read() == ""
