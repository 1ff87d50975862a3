"""What the fuzzers have found stays fixed."""

import pytest

from tests.fuzz.parsers import FINDINGS
from tests.fuzz.targets import TARGETS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted(FINDINGS.iterdir()), ids=lambda path: path.name[:40])
def test_an_input_that_once_broke_a_parser(path):
    TARGETS[path.name.partition("-")[0]].read(path.read_bytes())
