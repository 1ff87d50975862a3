import subprocess
import sys

import pytest

from scrimmage.shared.runtime.stderr import excerpt

SCRIPT = """
import ctypes, faulthandler, sys, time
faulthandler.enable()

def innermost():
    print("chatter\\n" * 500 + "last words", file=sys.stderr, flush=True)
    {ending}

def outer(depth):
    return outer(depth - 1) if depth else innermost()

outer(60)
"""


@pytest.mark.parametrize(
    "ending",
    ["ctypes.string_at(0)", "faulthandler.dump_traceback_later(0.2, exit=True); time.sleep(60)"],
)
def test_a_deep_stack_keeps_its_innermost_call_and_the_last_words(ending):
    command = [sys.executable, "-c", SCRIPT.format(ending=ending)]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    shown = excerpt(stderr, 500)
    assert "in innermost" not in stderr[-500:]
    assert "last words" in shown and "in innermost" in shown
    assert shown.endswith("in outer") and len(shown) <= 1000


def test_output_with_no_report_keeps_its_end():
    assert excerpt("first\n" + "x" * 100 + "last\n", 9) == "xxxxlast"
