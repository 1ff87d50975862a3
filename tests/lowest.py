"""Prints the lowest version of each dependency that pyproject.toml admits, for `make test-lowest`.

torch is left out, since another copy of it would take gigabytes.
"""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if ">=" in requirement and not requirement.startswith("torch"):
        without_platform = requirement.partition(";")[0]
        print(without_platform.replace(">=", "=="))
