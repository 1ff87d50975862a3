"""Starting the system's Chromium, kept off the network."""

import os
import shutil

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NAMES = ("chromium", "chromium-browser", "google-chrome")


def launch(playwright):
    path = os.environ.get("SCRIMMAGE_CHROMIUM") or next(
        filter(None, map(shutil.which, NAMES)), None
    )
    assert path, "These tests need Chromium: put it on PATH, or name it in SCRIMMAGE_CHROMIUM."
    return playwright.chromium.launch(executable_path=path, args=FLAGS)
