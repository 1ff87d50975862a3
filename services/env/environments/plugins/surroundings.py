"""What foreign code can depend on besides its source: its folder, variables and packages."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

FIXED_HASHES = {"PYTHONHASHSEED": "0"}
"""Foreign code runs with this, unless the user has set another seed. Otherwise the order of a set
of strings, and so an episode, would differ between processes."""
_IGNORED_VARIABLES = (
    # The launcher sets these for its workers.
    *("SCRIMMAGE_*", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("ORT_DISABLE_TELEMETRY", "SPT_NOENV"),
    # Importing Gymnasium or PettingZoo sets these.
    *("PYGAME_HIDE_SUPPORT_PROMPT", "SDL_AUDIODRIVER"),
    # These tell one terminal, login or container from the next.
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "HOSTNAME", "WINDOWID", "GPG_TTY", "STY"),
    *("TERM", "TERM_*", "COLORTERM", "TMUX", "TMUX_PANE", "SSH_*", "XDG_SESSION_*", "VSCODE_*"),
    *("GNOME_TERMINAL_*", "ITERM_*", "KITTY_*", "WT_SESSION", "PYTEST_CURRENT_TEST"),
)
_SLURM_PLACEMENT = (
    *("SLURM_*", "SLURMD_*", "SRUN_*", "ENVIRONMENT", "TMPDIR", "XDG_RUNTIME_DIR", "KRB5CCNAME"),
    *("*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"),
    *("PMI_*", "PMIX_*", "HYDRA_*", "I_MPI_*", "OMPI_*", "PRTE_*"),
)
"""Within a Slurm job, these differ between its nodes and change when it is requeued."""
_SLURM_IDENTITY = ("SLURM_JOB_ID", "SLURM_ARRAY_*", "SLURM_PROCID")
"""These still count, since a plug-in may take its parameters from them."""


@dataclass(frozen=True, repr=False)
class Surroundings:
    """Where a process runs. The variables may hold secrets, so only digests are ever stored."""

    folder: str
    python: str
    installation: str
    """Its `sys.prefix`, which is the same under each of the interpreter's names."""
    variables: dict[str, str]

    def digest(self) -> str:
        return digest_of([self.folder, self.installation, self._relevant_variables()])

    def workspace(self, plugins: Sequence[str]) -> str:
        """The id of the workers that run `plugins`, from those paths, in these surroundings.

        A command has the same id when it is repeated, and so resumes its own jobs.
        """
        return digest_of([self.digest(), list(plugins)])

    def runs_libraries_like(self, other: "Surroundings") -> bool:
        """Libraries read variables too: `BABYAI_DONE_ACTIONS` changes what BabyAI rewards.

        The folder does not count, since no argument of a library's environment may name a file.
        """
        same_variables = self._relevant_variables() == other._relevant_variables()
        return same_variables and self.installation == other.installation

    def _relevant_variables(self) -> dict[str, str]:
        ignored: tuple[str, ...] = _IGNORED_VARIABLES
        if "SLURM_JOB_ID" in self.variables:
            ignored += _SLURM_PLACEMENT
        return {
            name: value
            for name, value in self.variables.items()
            if (not _matches(name, ignored) or _matches(name, _SLURM_IDENTITY))
            and (name, value) not in FIXED_HASHES.items()
        }


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def current() -> Surroundings:
    return Surroundings(str(Path.cwd()), sys.executable, sys.prefix, dict(os.environ))


def installed_packages() -> str:
    """A digest of every installed package's name and version, as its metadata's folder has them.

    `importlib.metadata` opens a file for each package, which would slow a worker's start.
    """
    names: list[str] = []
    for folder in sys.path:
        with suppress(OSError):
            names += [entry.name for entry in Path(folder).iterdir()]
    return digest_of(sorted({name for name in names if name.endswith((".dist-info", ".egg-info"))}))


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
