"""The manual's table of keys lists exactly the keys that the code spells."""

import inspect
import re
from pathlib import Path

from scrimmage.shared.runtime import keys as runtime_keys
from scrimmage.shared.store import keys as store_keys

MANUAL = Path(__file__).parents[3] / "docs/architecture.md"


def spelled():
    for module in (store_keys, runtime_keys):
        for name, value in vars(module).items():
            if inspect.isfunction(value) and value.__module__ == module.__name__:
                made = value(*["ID"] * len(inspect.signature(value).parameters))
                yield from [made] if isinstance(made, str) else made
            elif name.isupper() and str(value).startswith("scrimmage:"):
                yield value


def test_the_table_lists_every_key():
    section = MANUAL.read_text().partition("\n## Keys\n")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(\S+)` \|", section, re.M)
    in_code = {re.sub("[0-9a-f]{8}$", "ID", key) for key in spelled()}  # One ends in a hash.
    assert {"scrimmage:" + re.sub("[A-Z]+", "ID", key) for key in listed} == in_code
