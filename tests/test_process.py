import gc
import sys

import pytest

from protoserve._core.process import Process


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a worker forked")
def test_a_forked_worker_leaves_its_parents_garbage_alone():
    """If that held a session with threads, freeing it would hang the worker."""
    freed = []

    class Garbage:
        def __del__(self):
            freed.append(True)

    gc.collect()
    garbage = Garbage()
    garbage.itself = garbage
    del garbage
    worker = Process(lambda _: (gc.collect(), freed, gc.isenabled())[1:], fork=True)
    worker.send(None)
    try:
        assert worker.receive() == ([], True)
    finally:
        worker.end()
    assert gc.isenabled()
