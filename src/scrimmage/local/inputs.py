"""What a job in the caller's process may name: environments, bots and networks."""

import io
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import gymnasium

from scrimmage.checkpoints import Upload
from scrimmage.local.loaders import LocalLoaders
from scrimmage.services.env.environments import games
from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.adapters.batch import EnvFactory
from scrimmage.services.env.environments.contract import Environment
from scrimmage.services.env.environments.isolation.watched import WatchedEnv
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins import registry
from scrimmage.services.env.environments.plugins.bots import PluginBots
from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.services.policy.checkpoints.loaded import loaded_info
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.policies.records import PolicyInfo
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.network import Network, cpu_network
from scrimmage.shared.runtime import sources


class Inputs:
    """The caller's objects, with every built-in game, library and plug-in of this process."""

    def __init__(self, env_servers: Sequence[str] = ()) -> None:
        _load_installed_plugins()
        self.in_process = False
        """Whether something here must not be copied to other processes."""
        self.admitting: AbstractContextManager[Any] = nullcontext()
        """Entered while the job is admitted, which resets the environment and plays it randomly."""
        self.random_play = True
        """Whether admission may play random episodes, which give intervals their floor."""
        self.policies: dict[str, PolicyInfo] = {}
        self.weights: dict[str, bytes] = {}
        self._loaders = LocalLoaders()
        self._environments = dict(registry.ENVIRONMENTS)
        self._env_servers = servers.declared(env_servers)
        self._bots = dict(registry.BOTS)
        self._gym_specs: dict[str, Any] = {}
        """Gymnasium's registrations of the ids in use, which a new process may lack."""
        self._factories: dict[str, EnvFactory] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_factories": {}, "admitting": nullcontext()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _load_installed_plugins()
        vars(self).update(state)
        gymnasium.registry.update(self._gym_specs)

    def add_environment(
        self, name: str, factory: Callable[..., Any], sides: Any = None, **facts: Any
    ) -> str:
        """Returns its id. `sides` is as for a plug-in, and `facts` are fields of its spec."""
        facts = {"version": "local", "deterministic": True} | facts
        self._environments[name] = registry.Registration(factory, "", sides, facts)
        return name

    def add_bot(self, name: str, agent: Callable[..., Any], deterministic: bool = True) -> str:
        """Returns the name by which a request gives it. `agent` is as for a plug-in."""
        bot = registry.Bot(f"bot:{name}", ("*",), deterministic=deterministic)
        self._bots = {entry: own for entry, own in self._bots.items() if entry.name != bot.name}
        self._bots[bot] = agent
        return bot.name

    def add_checkpoint(self, upload: Upload) -> PolicyInfo:
        """A request gives it by the `id` of the result."""
        if upload.loader:
            file = self._loaders.read(upload, upload.loader)
            info = loaded_info(file)
        else:
            source = io.BytesIO(upload.data)
            info, file = read_checkpoint(source, upload.options, upload.normalization)
        self.policies[info.id] = info
        self.weights[info.id] = file.to_bytes()
        return info

    def network(self, policy_id: str) -> Network:
        file = NetworkFile.from_bytes(self.weights[policy_id])
        return (
            self._loaders.network(policy_id, file) if file.description.loader else cpu_network(file)
        )

    def describe(self, choice: EnvChoice) -> EnvSpec:
        spec = games.describe(choice) if self._is_game(choice) else self._factory(choice).spec
        return spec.model_copy(update=registry.described_bots(self._bots, spec))

    def make(self, plan: Plan, slots: int) -> Environment:
        """The plan's environment, with its bots. Close it after use."""
        if not self._is_game(plan.env):
            env = self._factory(plan.env).make(slots, False)
        else:
            env = games.make(plan.env, slots)
            if plan.bots <= {*env.spec.bots}:
                return env
        return WatchedEnv(env, PluginBots(env, self._bots, has_deadline=False))

    def _is_game(self, choice: EnvChoice) -> bool:
        return choice.id in games.IDS and choice.id not in self._environments

    def _factory(self, choice: EnvChoice) -> EnvFactory:
        if _key(choice) in self._factories:
            return self._factories[_key(choice)]
        factory = library.find(choice, self._environments, self._env_servers)
        if factory is None:
            raise library.unknown_env(choice.id, [*games.entries(), *library.entries()])
        if factory.spec.id in self._env_servers:
            self.in_process = True  # Other processes would only wait for the same sessions.
        # The plan names the environment in full, and must not have it described a second time.
        in_full = choice.model_copy(update={"id": factory.spec.id, "task": factory.spec.task})
        self._factories[_key(choice)] = factory
        self._factories[_key(in_full)] = factory
        name = factory.spec.id.removeprefix("gym:")
        if name in gymnasium.registry:
            self._gym_specs[name] = gymnasium.registry[name]
        return factory


def _key(choice: EnvChoice) -> str:
    return choice.model_dump_json(exclude={"habits"})


@cache
def _load_installed_plugins() -> None:
    for source in sources.resolve([]):
        registry.install(source)
