"""Which games and networks can be played with search, and with how many simulations."""

from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import NO_VALUE, Policy
from scrimmage.shared.contracts.options import MAX_SEARCH
from scrimmage.shared.contracts.policies.records import PolicyInfo
from scrimmage.shared.contracts.requests.runs import PlayRequest
from scrimmage.shared.networks.fit import can_sample, check_head
from scrimmage.shared.runtime.settings import settings

MOST_OPENINGS = 4


class WithOwnSearch(PolicyInfo):
    """A stored policy whose name sets its own number of simulations, as in `best(search=400)`."""

    search: int


def default_openings(spec: EnvSpec) -> int:
    """Enough random moves to vary the games, and too few to decide most of a short one."""
    return min(MOST_OPENINGS, spec.max_steps // 4) if len(spec.sides) > 1 else 0


def check_search(spec: EnvSpec, simulations: int) -> None:
    limit = min(MAX_SEARCH, settings().max_simulations)
    if simulations > limit:
        message = f"A search makes at most {limit:,} simulations for a move, not {simulations:,}."
        raise ScrimmageError("cannot_search", message, 422, "search")
    obstacle = _game_obstacle(spec)
    if obstacle:
        message = f"{spec.id} cannot be played with `search=N`: {obstacle}."
        raise ScrimmageError("cannot_search", message, 422, "search")


def with_search(
    policy: Policy, name: str, info: PolicyInfo, request: PlayRequest, spec: EnvSpec
) -> Policy:
    """A network's `policy`, with the search that its name or else the request asks for."""
    common = request.search or 0
    simulations = info.search if isinstance(info, WithOwnSearch) else common
    policy = policy.model_copy(update={"own_search": simulations != common})
    if not simulations:
        return policy
    check_search(spec, simulations)
    obstacle = _network_obstacle(policy, info, spec)
    if obstacle:
        message = f"Policy {name!r} cannot be played with `search=N`: {obstacle}."
        raise ScrimmageError("cannot_search", message, 422, "search")
    check_head(name, info.network)
    # Only a graph or a user's own code can give a value, and a forward pass shows whether it does.
    notes = (*policy.notes, NO_VALUE) if info.network.layers else policy.notes
    changes = {
        "simulations": simulations,
        "samples_visits": request.actions == "sample",
        "uses_chance": True,
        "counts_overrides": False,
        "warns_of_overrides": False,
        "notes": notes,
    }
    return policy.model_copy(update=changes)


def _game_obstacle(spec: EnvSpec) -> str | None:
    if spec.information == "hidden":
        return "it has hidden information, which a search from the true state would see"
    if spec.information == "simultaneous":
        return "its players move at the same time, so each one's move is hidden from the others"
    if not (spec.information and spec.copyable):
        return (
            "a search plays on copies of a game that has no hidden information, and this one is "
            "not known to be such a game. The built-in board games are, and OpenSpiel's games of "
            "perfect information, and a plug-in Game that defines copy(self, seed)"
        )
    if not spec.interchangeable:
        return "a network must judge every side's positions, and its sides differ in their spaces"
    if spec.sides[0].action_space.kind != "Discrete":
        return f"a search needs Discrete actions, and it has {spec.sides[0].action_space}"
    if len(spec.sides) == 1 and not spec.return_bounds:
        return "it declares no return_bounds, by which to scale its returns from -1 to 1"
    return None


def _network_obstacle(policy: Policy, info: PolicyInfo, spec: EnvSpec) -> str | None:
    if info.state_bytes:
        return "it has memory, and a search judges each position by its observation alone"
    if not can_sample(info.network, spec.sides[0].action_space):
        return "it gives Q-values or finished actions, and a search needs priors"
    if policy.unmasked:
        return 'a search tries only legal moves. Leave out `masks="off"`'
    if policy.ignores_start:
        return "its actions are counted from 0, and those of the game are not"
    return None
