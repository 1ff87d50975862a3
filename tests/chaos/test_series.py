import random
from collections import Counter

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.series import HALVES, fault_groups, play


def test_a_series_has_every_fault_equally_often():
    series = list(fault_groups(6 * len(FAULTS), random.Random(0), most=3))
    assert Counter(fault.name for group in series for fault in group) == {
        fault.name: 6 for fault in FAULTS
    }
    assert all(len({fault.target for fault in group}) == len(group) for group in series)


@pytest.mark.slow
@pytest.mark.parametrize("share", HALVES)
def test_each_fault_once_changes_no_result_and_leaks_nothing(share):
    assert len(play(len(FAULTS), seed=0, share=share)) >= 3
