"""The synchronous client. It runs the asyncio client's methods on a background event loop."""

import atexit
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

from scrimmage.client.asynchronous import AsyncClient, connect_async
from scrimmage.client.jobs import PathLike
from scrimmage.client.live.sessions import Session
from scrimmage.client.loop import BackgroundLoop
from scrimmage.shared.contracts.options import MakeKeywords, MakeVectorKeywords, SessionKeywords
from scrimmage.shared.networks.loaders.installed import Reference

if TYPE_CHECKING:
    from scrimmage.client.live.adapter import OnIllegal
    from scrimmage.client.live.gym import LiveEnv, LiveVectorEnv
    from scrimmage.client.live.sb3 import LiveVecEnv

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[AsyncClient, Arguments], Awaitable[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(method)
    def call(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._loop.run(method(self._client, *args, **kwargs))

    return cast(Callable[Concatenate["Client", Arguments], Result], call)


def _iterating(
    method: Callable[Concatenate[AsyncClient, Arguments], AsyncGenerator[Result, None]],
) -> Callable[Concatenate["Client", Arguments], Iterator[Result]]:
    @wraps(method)
    def call(
        self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Result]:
        return self._loop.iterate(method(self._client, *args, **kwargs))

    return cast(Callable[Concatenate["Client", Arguments], Iterator[Result]], call)


class Client:
    """Made by `connect`. It closes at the end of a `with` block, or else when Python exits."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._loop = BackgroundLoop()
        atexit.register(self.close)
        try:
            self._loop.run(client)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return self._client.url

    def close(self) -> None:
        """Disconnect. A stack that was started for this client stops, if no other uses it."""
        atexit.unregister(self.close)
        if not self._loop.closed:
            self._loop.run(self._client.close())
            self._loop.close()

    def session(self, env: str, **options: Unpack[SessionKeywords]) -> Session:
        """Open a live session, in which you play one side.

        `options` are the fields of `POST /v1/sessions`, such as `opponent`, `side` and `num_envs`,
        and those of `upload`. An opponent is anything that `run` takes as a policy.
        """
        return Session(self._loop.run(self._client.session(env, **options)), self._loop)

    def make(
        self,
        env: str,
        *,
        render_mode: str | None = None,
        on_illegal: "OnIllegal" = "raise",
        **options: Unpack[MakeKeywords],
    ) -> "LiveEnv":
        """A `session` as a `gymnasium.Env`.

        With `on_illegal="random"`, a masked action is replaced by a random legal one.
        `opponent_on_illegal` is the session's `on_illegal`.
        """
        from scrimmage.client.live.gym import LiveEnv

        return LiveEnv(
            self.session(env, num_envs=None, **_session_fields(options)), render_mode, on_illegal
        )

    def make_vec(
        self,
        env: str,
        num_envs: int = 1,
        *,
        render_mode: str | None = None,
        on_illegal: "OnIllegal" = "raise",
        **options: Unpack[MakeVectorKeywords],
    ) -> "LiveVectorEnv":
        """A `session` of many environments as a `gymnasium.vector.VectorEnv`."""
        from scrimmage.client.live.gym import LiveVectorEnv

        return LiveVectorEnv(
            self.session(env, num_envs=num_envs, **_session_fields(options)),
            render_mode,
            on_illegal,
        )

    def make_sb3(
        self,
        env: str,
        num_envs: int = 1,
        *,
        render_mode: str | None = None,
        on_illegal: "OnIllegal" = "raise",
        **options: Unpack[MakeKeywords],
    ) -> "LiveVecEnv":
        """A `session` of many environments as a Stable-Baselines3 `VecEnv`."""
        from scrimmage.client.live.sb3 import LiveVecEnv

        session = self.session(
            env, num_envs=num_envs, autoreset="same_step", **_session_fields(options)
        )
        return LiveVecEnv(session, render_mode, on_illegal)

    run = _blocking(AsyncClient.run)
    rank = _blocking(AsyncClient.rank)
    duel = _blocking(AsyncClient.duel)
    compare = _blocking(AsyncClient.compare)
    sweep = _blocking(AsyncClient.sweep)
    exploit = _blocking(AsyncClient.exploit)
    watch = _iterating(AsyncClient.watch)
    create_league = _blocking(AsyncClient.create_league)
    league = _blocking(AsyncClient.league)
    leagues = _blocking(AsyncClient.leagues)
    delete_league = _blocking(AsyncClient.delete_league)
    leave_league = _blocking(AsyncClient.leave_league)
    population = _blocking(AsyncClient.population)
    train = _blocking(AsyncClient.train)
    smoke = _blocking(AsyncClient.smoke)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    results = _iterating(AsyncClient.results)
    episodes = _blocking(AsyncClient.episodes)
    save_episodes = _blocking(AsyncClient.save_episodes)
    replay = _blocking(AsyncClient.replay)
    save_videos = _blocking(AsyncClient.save_videos)
    trajectories = _blocking(AsyncClient.trajectories)
    save_trajectories = _blocking(AsyncClient.save_trajectories)
    cancel = _blocking(AsyncClient.cancel)
    delete = _blocking(AsyncClient.delete)
    jobs = _blocking(AsyncClient.jobs)
    upload = _blocking(AsyncClient.upload)
    policies = _blocking(AsyncClient.policies)
    policy = _blocking(AsyncClient.policy)
    delete_policy = _blocking(AsyncClient.delete_policy)
    prune_policies = _blocking(AsyncClient.prune_policies)
    export = _blocking(AsyncClient.export)
    envs = _blocking(AsyncClient.envs)
    env = _blocking(AsyncClient.env)
    status = _blocking(AsyncClient.status)


def _session_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """An adapter's `on_illegal` is about its caller, and a session's is about the opponents."""
    fields = dict(options)
    fields["on_illegal"] = fields.pop("opponent_on_illegal", None)
    return fields


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    data: PathLike | None = None,
    plugins: Sequence[str] = (),
    device: str | None = None,
    workers: int | None = None,
    ephemeral: bool = False,
    models: Sequence[str] = (),
    loaders: Sequence[Reference] = (),
    env_servers: Sequence[str] = (),
    slurm: bool = False,
) -> Client:
    """A client of the gateway at `url` or `SCRIMMAGE_URL`, with `token` or `SCRIMMAGE_TOKEN`.

    With no URL it uses the stack of the `data` folder, and starts one if none runs, with these
    `plugins`, on this `device` and with this many `workers`. An `ephemeral` stack has no
    data folder, and leaves nothing behind. `models` declares language models, each as
    `NAME=MODEL@BASE_URL`. `loaders` installs loaders, each as `FILE:FUNCTION`. `env_servers`
    declares OpenEnv servers, each as `NAME=URL`. With `slurm`, workers start on every node of
    the Slurm job that this process belongs to.
    """
    return Client(
        connect_async(
            url,
            token=token,
            data=data,
            plugins=plugins,
            device=device,
            workers=workers,
            ephemeral=ephemeral,
            models=models,
            loaders=loaders,
            env_servers=env_servers,
            slurm=slurm,
        )
    )
