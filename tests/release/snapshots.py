"""What the release offered, as files in `0.1.0/`. They never change.

`python -m tests.release.snapshots FOLDER` writes those of the code that it runs on, for a release.
"""

import json
import sys
import tempfile
from pathlib import Path

import scrimmage
from tests.conftest import fetch

RELEASE = Path(__file__).parent / "0.1.0"


def released(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def write(folder):
    from tests.release import commands, responses, rows, signatures

    with tempfile.TemporaryDirectory() as data, scrimmage.connect(data=data, workers=1) as client:
        snapshots = {
            "commands": commands.describe(),
            "openapi": fetch(f"{client.url}/openapi.json").json,
            "responses": responses.describe(client),
            "rows": {name: rows.digest(client, name) for name in rows.CASES},
            "signatures": signatures.describe(client),
        }
    folder.mkdir(exist_ok=True)
    for name, snapshot in snapshots.items():
        (folder / f"{name}.json").write_text(json.dumps(snapshot, indent=1) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
