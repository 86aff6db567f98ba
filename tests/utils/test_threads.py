import threading

import pytest

from bacdl_cli.core.utils.parallel import parallel_map, threads


def test_maps_inside_maps_keep_their_order_and_never_wait_on_each_other():
    with threads(2):
        found = parallel_map(lambda a: parallel_map(lambda b: parallel_map(str, [a, b]), range(9)), range(9))
    assert found == [[[str(a), str(b)] for b in range(9)] for a in range(9)]


def test_an_inner_map_gets_the_idle_thread():
    both = threading.Barrier(2, timeout=30)
    with threads(2):
        found = parallel_map(lambda items: parallel_map(lambda _: both.wait(), items), [[], [1, 2]])
    assert sorted(found[1]) == [0, 1]


def test_an_inner_failure_reaches_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        parallel_map(lambda a: parallel_map(lambda b: 1 / (a + b), range(3)), range(3))
