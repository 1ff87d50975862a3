"""`python -m tests.fuzz.parsers [SECONDS [TARGET...]]` fuzzes our parsers with atheris.

An input that breaks one is written to `findings`, where the tests replay it ever after.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

FINDINGS = Path(__file__).parent / "findings"


def fuzz(name, corpus, seconds):
    import atheris

    with atheris.instrument_imports(include=["scrimmage", "pickletools"]):
        from scrimmage.services.policy.checkpoints import graphs  # noqa: F401
        from tests.fuzz.targets import TARGETS

    warnings.simplefilter("ignore")
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=3000", "-seed=1"]
    output = [f"-artifact_prefix={FINDINGS}/{name}-", "-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([name, corpus, *limits, *output], TARGETS[name].read)
    atheris.Fuzz()


def main(seconds="60", *names):
    from tests.fuzz.targets import TARGETS

    failed = []
    for name in names or TARGETS:
        with tempfile.TemporaryDirectory() as corpus:
            for number, seed in enumerate(TARGETS[name].seeds()):
                Path(corpus, str(number)).write_bytes(seed)
            # libFuzzer ends its process, so each target has its own.
            program = f"import {__spec__.name} as p; p.fuzz({name!r}, {corpus!r}, {int(seconds)})"
            print(f"Fuzzing {name}", flush=True)
            if subprocess.run([sys.executable, "-c", program]).returncode:
                failed.append(name)
    sys.exit(f"Broken: {', '.join(failed)}. See {FINDINGS}." if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
