import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from imagerec.runtime import blas, machine
from imagerec.runtime.threads import ThreadPool


def test_a_pool_keeps_order_and_passes_errors_on():
    with ThreadPool(3) as pool:
        assert pool.map(lambda n: n * n, range(50)) == [n * n for n in range(50)]
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda n: 1 / (n - 40), range(50))


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


@pytest.mark.parametrize("leaving", list(permutations(range(3))))
def test_blas_has_one_thread_until_the_last_pool_is_left(leaving):
    blas._controller.cache_clear()  # Other tests may have loaded a second BLAS.
    found = blas_threads()
    threads, pools = [ThreadPoolExecutor(1) for _ in leaving], [ThreadPool() for _ in leaving]
    for thread, pool in zip(threads, pools, strict=True):
        thread.submit(pool.__enter__).result()
    for index in leaving:
        assert threads[index].submit(blas_threads).result() <= {1}
        threads[index].submit(pools[index].__exit__).result()
    assert blas_threads() == found
    with threadpool_limits(3, user_api="blas"):  # The host can still set its own limit.
        assert blas_threads() <= {3}
    for thread in threads:
        thread.shutdown()


def test_a_pool_leaves_the_allocator_alone():
    machine.keep_freed_memory.cache_clear()
    with ThreadPool(2) as pool:
        pool.map(abs, range(4))
    assert machine.keep_freed_memory.cache_info().misses == 0


def test_the_environment_can_be_set_before_numpy_is_imported():
    script = "import sys, imagerec.runtime.blas; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
