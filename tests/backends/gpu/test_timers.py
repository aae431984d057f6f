from ptxtool.backends.gpu.cupti import Activity
from ptxtool.backends.gpu.helpers import EVICT_KERNEL
from ptxtool.backends.gpu.timers import sum_between_evictions

TRACE = [
    Activity(0, 500, "before the first run"),
    Activity(1000, 90_000, EVICT_KERNEL),
    Activity(91_000, 93_000, "first"),
    Activity(94_000, 94_250, None),
    Activity(95_000, 96_000, "second"),
    Activity(100_000, 190_000, EVICT_KERNEL),
    Activity(191_000, 191_500, "first"),
]


def test_a_run_is_the_sum_of_its_kernels_without_the_gaps():
    assert sum_between_evictions(TRACE, copies_count=False) == [3, 0.5]


def test_a_peer_pays_for_its_copies():
    assert sum_between_evictions(TRACE, copies_count=True) == [3.25, 0.5]
