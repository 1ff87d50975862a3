"""What the fuzzers have found stays fixed."""

from urllib.parse import quote

import pytest

from tests.fuzz.parsers import FINDINGS
from tests.fuzz.targets import TARGETS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted(FINDINGS.iterdir()), ids=lambda path: path.name[:40])
def test_an_input_that_once_broke_a_parser(path):
    TARGETS[path.name.partition("-")[0]].read(path.read_bytes())


def test_the_longest_names_fit_in_a_url(http):
    name = quote("\U0001f3b2" * 4096)
    reply = http("GET", f"/v1/runs/0/episodes?player={name}&opponent={name}")
    assert reply.json["error"]["code"] == "unknown_run"
