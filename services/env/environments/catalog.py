"""Every environment that a worker offers: built-in games, libraries' environments and plug-ins."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from scrimmage.services.env.environments import foreign, games, trees
from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.games.walker import ReplayWalker
from scrimmage.services.env.environments.isolation.launching import LaunchedChild
from scrimmage.services.env.environments.isolation.pool import MAX_WAIT_SECONDS, ChildPool
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins import surroundings
from scrimmage.services.env.environments.plugins.registry import described_bots
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime import sources

Result = TypeVar("Result")


class Catalog:
    """Safe to use from several threads. Foreign code is never imported into this process."""

    def __init__(
        self, plugins: Sequence[str] = (), workspace: str = "", spare: LaunchedChild | None = None
    ) -> None:
        """`plugins` are files or modules; installed entry points are added to them.

        A worker that a command started for its own plug-ins has that command's `workspace`.
        """
        self.workspace = workspace
        self._sources = sources.resolve(plugins)
        self._digest = sources.digest(self._sources)
        self.plugins = [sources.digest([source]) for source in self._sources]
        """The digest of each plug-in, and of each declared server."""
        self._servers = servers.declared()
        self.plugins += servers.digests(self._servers)
        self.pool = ChildPool(self._sources, self._digest, spare)
        self._described = lru_cache(maxsize=1024)(self._describe)
        self._describing = lru_cache(maxsize=1024)(lambda _: threading.Lock())
        self._renewing = threading.Lock()
        self._renewals = 0
        self._occasions: deque[str] = deque(maxlen=1024)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for workers that offer the same environments and bots."""
        packages = surroundings.installed_packages()
        offered = [games.IDS, self._digest, servers.digests(self._servers)]
        return surroundings.digest_of([packages, offered, self.workspace])

    def load(self) -> None:
        """Load the plug-ins now, so that a faulty one is reported at once."""
        _ = self._manifest

    def entries(self) -> list[EnvEntry]:
        return [*games.entries(), *self._foreign_entries]

    def describe(self, choice: EnvChoice) -> EnvSpec:
        """The environment's description. Every use begins here, so this notices changed files."""
        with self._renewing:
            if self.pool.files.have_changed():
                self._forget()
        choice_json = choice.model_dump_json()
        if choice.id in self._servers and not choice.habits:
            return self._describe(choice_json)  # The server may have stopped or changed.
        lock = self._describing(choice_json)
        # If another thread is describing the same choice, waiting costs less than a second child.
        has_lock = lock.acquire(timeout=MAX_WAIT_SECONDS)
        try:
            return self._described(choice_json)
        finally:
            if has_lock:
                lock.release()

    def tree(self, choice: EnvChoice) -> trees.GameTree:
        """Raises ScrimmageError unless it is a small game whose states can be listed."""
        spec = self.describe(choice)
        if not spec.trusted:
            return self._ask(f"Walking {spec.id}", foreign.walk, choice.model_dump_json())
        if spec.uses_seed:
            raise trees.not_walkable(spec, trees.UNLISTED_CHANCE)
        return trees.walk(ReplayWalker(games.make(choice, trees.BATCH)))

    def close(self) -> None:
        """End every child process."""
        self.pool.close()

    def renew(self, occasion: str) -> None:
        """Load foreign code anew for all that follows, unless that was done for this `occasion`."""
        with self._renewing:
            if occasion not in self._occasions:
                self._occasions.append(occasion)
                self._forget()

    def files_changed(self) -> float:
        """The latest Unix time at which a file changed that foreign code has read.

        The plug-ins' own code is left out, because plans name it by its content.
        """
        return self.pool.files.last_change(sources.code_files(self._sources))

    def _forget(self) -> None:
        self._renewals += 1
        self.pool.renew()
        self._described.cache_clear()

    @cached_property
    def _manifest(self) -> foreign.Manifest:
        if not self._sources:
            return foreign.Manifest([], [])
        child = self.pool.acquire()
        self.pool.release(child)
        assert child.manifest is not None
        if taken := set(games.IDS) & set(child.manifest.environments):
            message = f"A plug-in's environment has the built-in name {min(taken)!r}. Rename it."
            raise ScrimmageError("bad_plugin", message)
        return child.manifest

    @cached_property
    def _foreign_entries(self) -> list[EnvEntry]:
        return self._ask("Listing the environments", library.entries)

    def _describe(self, choice_json: str) -> EnvSpec:
        choice = EnvChoice.model_validate_json(choice_json)
        if choice.id in games.IDS:
            spec = games.describe(choice)
        elif described := self._describe_foreign(choice):
            depends_on = [surroundings.installed_packages()]
            if described.code:
                depends_on.append(surroundings.current().digest())
            state = {"libraries": surroundings.digest_of(depends_on), "renewals": self._renewals}
            spec = described.model_copy(update=state)
        else:
            raise library.unknown_env(choice.id, self.entries())
        names = {bot.name: bot.code for bot in self._manifest.bots if bot.plays(spec.id)}
        added = {**described_bots(self._manifest.bots, spec), "code": spec.code | names}
        if self.workspace:
            added["workspaces"] = dict.fromkeys([spec.id, *names], self.workspace)
        return spec.model_copy(update=added)

    def _describe_foreign(self, choice: EnvChoice) -> EnvSpec | None:
        if choice.id in self._servers:  # Asking a server runs no foreign code, so needs no child.
            found = library.find(choice)
            return found.spec if found else None
        return self._ask(f"Making {choice.id}", foreign.describe, choice.model_dump_json())

    def _ask(self, doing: str, function: Callable[..., Result], *args: Any) -> Result:
        child = self.pool.acquire()
        try:
            return child.set_up(doing, function, *args)
        finally:
            self.pool.release(child)
