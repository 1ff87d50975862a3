"""Starting the system's Chromium, kept off the network, and working the page in it."""

import base64
import os
import shutil

import numpy as np

from scrimmage.shared.networks.description import write_mlp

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
MARKUP = "<img src=x onerror=alert(1)>"


def launch(playwright):
    path = os.environ.get("SCRIMMAGE_CHROMIUM") or next(
        filter(None, map(shutil.which, NAMES)), None
    )
    assert path, "These tests need Chromium: put it on PATH, or name it in SCRIMMAGE_CHROMIUM."
    return playwright.chromium.launch(executable_path=path, args=FLAGS)


def linear(inputs, outputs, seed=0, step=None):
    weights = np.random.default_rng(seed).normal(size=(outputs, inputs)).astype(np.float32)
    return write_mlp([(weights, np.zeros(outputs, np.float32))], step=step)


def drop_files(target, files):
    """`files` has each file's bytes by its name."""
    script = """files => {
        const transfer = new DataTransfer();
        for (const [name, bytes] of files) {
            transfer.items.add(new File([Uint8Array.fromBase64(bytes)], name));
        }
        return transfer;
    }"""
    encoded = [[name, base64.b64encode(data).decode()] for name, data in files.items()]
    target.dispatch_event("drop", {"dataTransfer": target.page.evaluate_handle(script, encoded)})


def stat(page, label):
    return page.locator(f".stats dt:text-is('{label}') + dd").first


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


class User:
    """Works the page by one means alone: `mouse`, `touch` or `keyboard`."""

    def __init__(self, page, means):
        self.page, self.means = page, means

    def press(self, control):
        if self.means == "keyboard":
            self._tab_to(control)
            is_checkbox = control.get_attribute("type") == "checkbox"
            self.page.keyboard.press("Space" if is_checkbox else "Enter")
        else:
            control.tap() if self.means == "touch" else control.click()

    def click(self, name):
        roles = [self.page.get_by_role(role, name=name, exact=True) for role in ("button", "link")]
        self.press(roles[0].or_(roles[1]).first)

    def type(self, label, text):
        box = self.page.get_by_label(label, exact=True)
        self._tab_to(box) if self.means == "keyboard" else self.press(box)
        self.page.keyboard.press("Control+A")
        self.page.keyboard.type(text)
        self.page.keyboard.press("Enter")

    def choose(self, name, paths):
        with self.page.expect_file_chooser() as chooser:
            self.click(name)
        chooser.value.set_files(paths)

    def _tab_to(self, control):
        control.wait_for()
        for _ in range(150):
            if control.evaluate("control => control === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the Tab key never reaches {control}")
