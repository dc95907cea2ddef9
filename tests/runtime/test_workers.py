import subprocess
import sys
from pathlib import Path

import pytest
from helpers import weights, write_classes

import imagerec
from imagerec.runtime.threads import ThreadPool


def test_a_team_keeps_order_and_passes_errors_on():
    with ThreadPool(3) as pool:
        assert pool.map(lambda n: n * n, range(50)) == [n * n for n in range(50)]
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda n: 1 / (n - 40), range(50))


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


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_from_an_unguarded_script(method):
    write_classes("data", 10)
    Path("script.py").write_text(UNGUARDED_SCRIPT.format(method=method))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60)
    assert done.stdout.count("top") == 1
    assert "decoding images died" in done.stdout, done.stderr
    imagerec.train("data", epochs=1, threads=1)
    assert (weights() == weights("parallel.npz")).all()
