"""Fixed seeds give the rows that they always gave."""

import pytest

from tests.golden import rows


@pytest.mark.parametrize("case", rows.PORTABLE)
def test_seeded_rows_do_not_change(client, case):
    assert rows.digest(client, case) == rows.EXPECTED[case]
