"""Today's signatures, routes, commands and rows hold all that the release's did."""

import pytest

from tests.release import commands, openapi, responses, rows, signatures
from tests.release.snapshots import released


def test_python_signatures_accept_the_releases_calls(client):
    assert list(signatures.breaks(released("signatures"), signatures.describe(client))) == []


def test_the_openapi_document_only_adds_to_the_releases(http):
    assert list(openapi.breaks(released("openapi"), http("GET", "/openapi.json").json)) == []


def test_responses_keep_the_releases_fields(client):
    assert list(responses.breaks(released("responses"), responses.describe(client))) == []


def test_commands_keep_the_releases_flags():
    assert list(commands.breaks(released("commands"), commands.describe())) == []


@pytest.mark.parametrize("case", rows.PORTABLE)
def test_seeded_rows_are_the_releases(client, case):
    assert rows.digest(client, case) == released("rows")[case]
