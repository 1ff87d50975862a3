"""How the page's files are served."""

import re
from urllib.parse import urljoin

import pytest

from scrimmage.services.gateway.page import FOLDER


def test_the_page_has_a_strict_policy(http):
    reply = http("GET", "/")
    assert reply.headers["Content-Type"] == "text/html; charset=utf-8"
    policy = dict(
        part.split(" ", 1) for part in reply.headers["Content-Security-Policy"].split("; ")
    )
    assert policy["default-src"] == policy["trusted-types"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"


def test_the_page_needs_every_file_and_nothing_from_elsewhere(http):
    seen, waiting = set(), ["/"]
    while waiting:
        address = waiting.pop()
        reply = http("GET", address)
        assert reply.status == 200, address
        links = re.findall(r'(?:src=|href=|^}? ?(?:import .* )?from )"([^"#]+)"', reply.text, re.M)
        new = {urljoin(address, link) for link in links} - seen
        seen |= new
        waiting += new
    files = {f"/static/{path.relative_to(FOLDER)}" for path in FOLDER.rglob("*.*")}
    assert seen == files - {"/static/index.html"}


@pytest.mark.parametrize("path", ["nothing.js", "core", "..%2Fpage.py"])
def test_only_its_own_files_are_served(http, path):
    assert http("GET", f"/static/{path}").status == 404
