import os

import pytest

from pipelines.opmatrix.isolation import Child, Died


@pytest.mark.parametrize("uses_cuda", [False, True], ids=["forked", "spawned"])
def test_a_child_is_reused_until_it_dies_and_then_replaced(uses_cuda):
    child = Child(seconds=60, uses_cuda=uses_cuda)
    try:
        first = child.call(os.getpid)
        assert child.call(os.getpid) == first != os.getpid()
        with pytest.raises(Died, match="ended the process with status 0"):
            child.call(os._exit, 0)
        assert child.call(os.getpid) != first
    finally:
        child.close()
