"""How a network plays as its trainer would play it, and what must be said where it cannot."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scrimmage.shared.admission import atari
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, Side
from scrimmage.shared.contracts.environments.wrappers import other_wrappers
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan, Policy
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.contracts.policies.networks import SB3_ALGORITHMS, UNKNOWN_TRAINERS
from scrimmage.shared.contracts.policies.records import PolicyInfo
from scrimmage.shared.contracts.requests.runs import PlayRequest
from scrimmage.shared.networks.fit import can_sample, check_fit, check_head, find_sources

_UNBOUNDED = 1e30
"""Gymnasium once wrote "no bound" as the largest float32, and now as infinity."""


def trained_choice(request: PlayRequest, networks: Sequence[PolicyInfo]) -> EnvChoice:
    """The request's environment, with the wrappers and arguments of training unless it says."""
    wrap = request.wrap or next((info.wrap for info in networks if info.wrap), None)
    args: dict[str, Any] = {}
    for info in reversed(networks):
        args |= _trained_arguments(info, request.env, wrap)
    changes = {"wrap": wrap, "args": args | request.env_args, "episodic_life": bool(wrap)}
    return request.choice.model_copy(update=changes)


def _trained_arguments(info: PolicyInfo, env: str, wrap: str | None) -> dict[str, Any]:
    return atari.trained_frame_skip(info, env, wrap) | info.network.env_args


def with_origin_of_arguments(
    error: ScrimmageError, request: PlayRequest, choice: EnvChoice
) -> ScrimmageError:
    """Say so, if the environment may have refused an argument that the user never gave."""
    implied = sorted(choice.args.keys() - request.env_args.keys())
    if error.code != "bad_env_args" or not implied:
        return error
    return error.reworded(
        f"{error} (The checkpoint's env_kwargs set {', '.join(implied)}. To leave them out, pass "
        "`ignore_wrappers=True`.)"
    )


def network_policy(
    name: str, info: PolicyInfo, request: PlayRequest, plan: Plan, side: Side
) -> Policy:
    spec = plan.spec
    choice = plan.env
    masked = spec.masked and request.masks != "off"
    with_masks = _trained_with_masks(info)
    if request.masks == "auto" and spec.any_action and with_masks is False:
        masked = False
    seen = spec if masked == spec.masked else spec.model_copy(update={"masked": False})
    check_fit(name, info, seen, side, request.allow_unmasked or request.masks == "off")
    atari.check_frame_skip(name, info, choice, spec)
    if request.masks == "auto" and spec.any_action and with_masks is None:
        message = (
            f"Policy {name!r} does not say whether it was trained with the action masks of "
            f'{spec.id}, which change its score. If it was, pass `masks="on"`; if it could '
            'choose any action, pass `masks="off"`.'
        )
        raise ScrimmageError("masks_unknown", message, 422, "masks")
    samples = can_sample(info.network, side.action_space)
    if samples and not plan.greedy and request.actions is None:
        check_head(name, info.network)
    if request.actions == "sample" and not samples:
        message = (
            f"Policy {name!r} has no action distribution, so it cannot be played with "
            '`actions="sample"`. Leave that out: by default it acts greedily.'
        )
        raise ScrimmageError("cannot_sample", message, 422, "actions")
    notes = [*info.notes, *_other_environment(info, choice), *_other_bounds(info, side)]
    if request.actions == "sample" and "head" in info.network.unanswered:
        notes.append(
            "Its outputs are sampled as logits, although its file does not say what they are. If "
            'they are probabilities, pass `head="probabilities"`. If they are Q-values, play it '
            "greedily."
        )
    if with_masks and spec.masked and not masked:
        notes.append("It was trained with action masks, and plays without them.")
    return Policy(
        id=info.id,
        kind=PolicyKind.NETWORK,
        state_bytes=info.state_bytes,
        has_loader=bool(info.network.loader),
        uses_chance=samples and not plan.greedy,
        unmasked=spec.masked and not masked,
        counts_overrides=masked and not with_masks,
        warns_of_overrides=masked and not with_masks and request.masks == "auto",
        ignores_start=_ignores_start(name, info, side.action_space),
        notes=tuple(notes),
    )


def _trained_with_masks(info: PolicyInfo) -> bool | None:
    """None where the file does not tell. Scrimmage's own trainers always use them."""
    if info.network.needs_mask or info.algorithm not in (*SB3_ALGORITHMS, *UNKNOWN_TRAINERS):
        return True
    if info.algorithm in SB3_ALGORITHMS:
        return False
    return True if info.network.takes_mask else None


def _ignores_start(name: str, info: PolicyInfo, space: Space) -> bool:
    """Whether its first output is played as 0, although `space` starts at another number."""
    network = info.network
    if not _starts(space):
        return False
    if network.action_space is not None:
        return not _starts(network.action_space)
    if network.first_action is None and network.output != "actions":
        message = (
            f"Policy {name!r} does not say how its trainer counted the actions of {space}. If its "
            "first output was played as 0, as in Stable-Baselines3 and CleanRL, pass "
            '`first_action="zero"`; if as the start of the space, pass `first_action="start"`.'
        )
        raise ScrimmageError("first_action_unknown", message, 422, "first_action")
    return network.first_action == "zero"


def _starts(space: Space) -> bool:
    """Whether it is discrete, and counts from another number than 0."""
    return bool(space.choices.all() and space.bounds[0].any())


def _other_environment(info: PolicyInfo, choice: EnvChoice) -> Iterator[str]:
    played = choice.id.removeprefix("gym:")
    if info.trained_env not in (None, played):
        yield f"It was trained on {info.trained_env}, and plays on {played}."
    if info.wrap and info.wrap != choice.wrap:
        yield other_wrappers(info.wrap, choice.wrap)
    for key, value in _trained_arguments(info, choice.id, choice.wrap).items():
        if (given := choice.args.get(key)) != value:
            yield f"It was trained with {key}={value!r}, and plays with {given!r}."


def _other_bounds(info: PolicyInfo, side: Side) -> Iterator[str]:
    if (trained := info.observation_space) is None:
        return
    sources = find_sources(info.network, side.observation_space, side.action_space)
    for given, source in zip(info.network.inputs, sources, strict=True):
        saved = trained.parts.get(given.key, trained)
        if saved.kind != "Box" or source.space.kind != "Box" or source.columns is None:
            continue
        ours = np.array(source.space.bounds).reshape(2, *source.space.shape)
        ours = ours.transpose(0, 3, 1, 2) if source.transposed else ours
        ours = ours.reshape(2, *info.network.frame_shape(given))
        theirs = np.array(saved.bounds).reshape(2, *saved.shape)
        # Stacking has repeated each bound, in an order that depends on the version.
        pair = [np.clip(b, -_UNBOUNDED, _UNBOUNDED).reshape(2, -1) for b in (ours, theirs)]
        if (frames := info.network.frames(given)) > 1:
            pair = [np.sort(np.tile(pair[0], frames)), np.sort(pair[1])]
        if not np.allclose(pair[0], pair[1], rtol=1e-4):
            then, now = (_range(bounds) for bounds in (theirs, ours))
            yield (
                f"It was trained on observations {then}, and this environment's are {now}. It may "
                "be another version of the environment, or lack a wrapper."
            )


def _range(bounds: Any) -> str:
    ends = (np.unique(end) if np.ptp(end.clip(-1e9, 1e9)) == 0 else end.ravel() for end in bounds)
    low, high = (np.array2string(end, 1000, 3, threshold=8, separator=", ") for end in ends)
    return f"from {low} to {high}"
