"""Whether a policy fits an environment, and where each of its inputs comes from if it does."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.networks import (
    MASK_KEYS,
    Description,
    Input,
    Misfit,
    flat_size,
)
from scrimmage.shared.contracts.policies.records import PolicyInfo

ML_AGENTS = "ML-Agents"
"""Its discrete graphs always take a mask, so that input does not show that training had masks."""
_LEAST_QUANTILES = 8
_NO_TEXT = "Play it with a language model, or with an agent written in Python."
ASK_MAX_ACTION = (
    "Tianshou's actor multiplies a tanh by max_action, which its file does not hold. Pass "
    "`max_action=X`: Tianshou's default is 1, and its examples take the actions' upper bound."
)


class Source(NamedTuple):
    """Where one input's frame lies in an observation row, and what must be done to it."""

    columns: slice | NDArray[np.int64] | None
    """None where the input is the mask."""
    space: Space
    one_hot: bool = False
    transposed: bool = False


def check_fit(name: str, info: PolicyInfo, spec: EnvSpec, side: Side, allow_unmasked: bool) -> None:
    """Raise unless the policy called `name` can rightly play `side`."""
    allow_unmasked = allow_unmasked or info.algorithm == ML_AGENTS
    try:
        sources = find_sources(info.network, side.observation_space, side.action_space)
        check_actions(info.network, side.action_space)
        _check_masks(info.network, sources, side, spec.masked, allow_unmasked)
    except Misfit as misfit:
        place = spec.id if spec.interchangeable else f"side {side.name!r} of {spec.id}"
        raise Misfit(f"Policy {name!r} does not fit {place}: {misfit}") from None


def can_sample(network: Description, space: Space) -> bool:
    """Whether its outputs are a distribution over `space`."""
    discrete = bool(space.choices.all()) and network.output not in ("values", "actions")
    return discrete or network.output == "gaussian"


def check_head(name: str, network: Description) -> None:
    """Refuse to sample outputs that may be Q-values, which would then play almost at random."""
    if "head" in network.unanswered:
        raise Misfit(
            f"Policy {name!r} would have its actions sampled, and its file does not say what its "
            'outputs are. Pass `head="logits"` for a policy network, or `head="values"` for a '
            "Q-network, which acts greedily."
        )


def find_sources(network: Description, observations: Space, actions: Space) -> list[Source]:
    """One source for each of the network's inputs."""
    if observations.has_text and network.inputs:
        return _sources_without_text(network, observations, actions)
    sources = []
    unmasked = [given for given in network.inputs if given.key not in MASK_KEYS]
    for given in network.inputs:
        if observations.kind == "Dict" and given.key in observations.parts:
            columns = observations.columns[given.key]
            space = observations.parts[given.key]
            source = _match(network, given, columns, space)
        elif given.key in MASK_KEYS:
            source = Source(None, actions) if given.size == actions.mask_size else None
        elif len(unmasked) == 1:
            source = _match(network, given, slice(0, observations.size), observations)
        else:
            source = None
        if source is None:
            raise Misfit(
                f"it takes observations {describe_observations(network)}, and the environment "
                f"gives {observations}.{_hint(network, observations)}"
            )
        sources.append(source)
    return sources


def _sources_without_text(network: Description, space: Space, actions: Space) -> list[Source]:
    """A network takes only numbers, so it plays on the other parts of the observation."""
    if space.without_text is None:
        raise Misfit(f"it takes numbers, and the environment gives only text: {space}. {_NO_TEXT}")
    kept = space.number_columns
    return [
        source if source.columns is None else source._replace(columns=kept[source.columns])
        for source in find_sources(network, space.without_text, actions)
    ]


def check_actions(network: Description, space: Space) -> None:
    if space.has_text:
        raise Misfit(f"it gives numbers, and the environment takes text: {space}. {_NO_TEXT}")
    trained = network.action_space
    widths = output_widths(network, space)
    if network.loader and not widths:
        raise Misfit(f'outputs of `head="{network.output}"` cannot be played as actions {space}.')
    if not (network.loader or network.outputs in widths) or (
        trained is not None and not np.array_equal(trained.choices, space.choices)
    ):
        guessed = network.output in ("logits", "probabilities", "values") and trained is None
        guessed = guessed and space.kind == "Box"
        hint = ' If they are the actions, pass `head="actions"`.' if guessed else ""
        if network.output == "auto" and space.kind == "Box" and network.outputs == 2 * space.size:
            hint = ' If they are means, then log standard deviations, pass `head="gaussian"`.'
        if (
            network.output in ("actions", "gaussian")
            and trained is None
            and network.outputs == space.mask_size
        ):
            hint = ' If they score each action, pass `head="logits"` or `head="values"`.'
        hint = hint or _distributional_hint(network, space)
        raise Misfit(
            f"it gives {describe_actions(network)}, and the environment takes {space}.{hint}"
        )
    if space.choices.all():
        return
    low, high = space.bounds
    if trained is not None and not np.allclose(trained.bounds, space.bounds, atol=1e-6):
        raise Misfit(
            f"it was trained on actions {_range(trained)}, and the environment takes actions "
            f"{_range(space)}. Pass the wrapper that it was trained in, such as `wrap=NAME` "
            "with RescaleAction(min_action=-1,max_action=1)."
        )
    if "max_action" in network.unanswered:
        raise Misfit(f"it must give actions {_range(space)}. {ASK_MAX_ACTION}")
    if network.squash is None and (not network.graph or "squash" in network.unanswered):
        last_layer = (
            " If its last layer has an activation, name that with `last_activation=NAME`, or with "
            "`max_action=X` if it is X times a tanh."
        )
        raise Misfit(
            f"its file does not say how outputs become actions {_range(space)}. Pass "
            '`squash="clip"` (clipped to those bounds), `squash="tanh"` (tanh, then rescaled), '
            '`squash="rescale"` (rescaled from -1 to 1) or `squash="none"` (played as they are).'
            f"{'' if network.graph or network.loader else last_layer}"
        )
    if network.squash is None and not ((low == -1).all() and (high == 1).all()):
        raise Misfit(
            f"its graph ends in a tanh or a clip from -1 to 1, and the environment takes actions "
            f"{_range(space)}. Pass "
            '`squash="rescale"` to stretch them, as Stable-Baselines3 does, or `squash="clip"`.'
        )
    if network.squash in ("tanh", "rescale") and not np.isfinite(space.bounds).all():
        raise Misfit(f"it scales actions to their bounds, which here are {_range(space)}.")


def describe_observations(network: Description) -> str:
    def describe(given: Input) -> str:
        if given.choices:
            return f"Discrete({', '.join(map(str, given.choices))})"
        frames = network.frames(given)
        stacked = f" x {frames} frames" if frames > 1 else ""
        return f"{network.frame_shape(given)}{' uint8' if given.pixels else ''}{stacked}"

    if len(network.inputs) == 1 and network.inputs[0].key is None:
        return describe(network.inputs[0])
    return f"Dict({', '.join(f'{given.key}: {describe(given)}' for given in network.inputs)})"


def describe_actions(network: Description) -> str:
    if network.action_space is not None:
        return str(network.action_space)
    if network.output == "gaussian":
        return f"{network.outputs // 2} Gaussian actions"
    return f"{network.outputs} {'outputs' if network.output == 'auto' else network.output}"


def _match(network: Description, given: Input, columns: slice, space: Space) -> Source | None:
    shape = network.frame_shape(given)
    size = math.prod(shape)
    if given.choices:
        same = tuple(space.choices) == given.choices
        return Source(columns, space, one_hot=True) if same else None
    if given.pixels and space.row_dtype != np.uint8:
        return None
    if space.is_leaf and space.shape == shape:
        return Source(columns, space)
    if given.channels_first and space.shape == (*shape[1:], shape[0]):
        return Source(columns, space, transposed=True)
    if len(shape) <= 1:
        # As Gymnasium flattens a space. Flattened frames of an array cannot be stacked after it.
        if size == flat_size(space) and (network.frames(given) == 1 or len(space.shape) <= 1):
            return Source(columns, space, one_hot=size != space.size)
        if network.graph and size == space.size == 1:
            return Source(columns, space)
    flat = space.kind == "Box" and space.shape == (size,) and not given.channels_first
    return Source(columns, space) if flat else None


def _hint(network: Description, space: Space) -> str:
    given = network.inputs[0]
    if space.shape == (210, 160, 3) and given.shape[1:] == (84, 84):
        return (
            ' If it was trained on Atari frames, pass `wrap="atari"` and '
            f"`frame_stack={given.shape[0]}`."
        )
    frames, rest = divmod(given.size, max(space.size, 1))
    if not rest and 1 < frames <= 16 and frames != network.frame_stack and space.kind == "Box":
        return f" If it was trained on stacked frames, pass `frame_stack={frames}`."
    if given.size == space.size + 1 and space.kind == "Box":
        return ' If it was trained in TimeFeatureWrapper, pass `wrap="TimeFeature"`.'
    return ""


def _distributional_hint(network: Description, space: Space) -> str:
    if space.kind != "Discrete" or network.action_space is not None:
        return ""
    count, rest = divmod(network.outputs, space.mask_size)
    if rest or count < _LEAST_QUANTILES:
        return ""
    # C51 takes an odd number of atoms, so that one lies in the middle.
    loader = example_loaders.distributional(
        example_loaders.torch_load(), space.mask_size, atoms=count % 2 == 1
    )
    return (
        f" That is {count} for each action, as QR-DQN's quantiles and C51's atoms are. "
        f"{loader.offer()}"
    )


def output_widths(network: Description, space: Space) -> tuple[int, ...]:
    """The numbers of outputs from which an action of `space` can be made."""
    if not space.choices.any():
        widths = {"gaussian": (2 * space.size,), "auto": (space.size,), "actions": (space.size,)}
        return widths.get(network.output, ())
    if network.output == "gaussian" or not space.choices.all():
        return ()
    if network.output == "actions":
        return (space.size,)
    return (space.mask_size, space.size) if space.kind == "MultiBinary" else (space.mask_size,)


def _check_masks(
    network: Description, sources: list[Source], side: Side, masked: bool, allow_unmasked: bool
) -> None:
    takes_mask = any(source.columns is None for source in sources)
    if (network.needs_mask or takes_mask) and not masked and not allow_unmasked:
        raise Misfit(
            "it was trained with action masks, and the environment gives none, so it could choose "
            "actions that it never learned to avoid. Pass `allow_unmasked=True` to play it anyway."
        )
    if masked and network.output == "actions" and side.action_space.mask_size and not takes_mask:
        raise Misfit(
            "it gives finished actions, which no mask can restrict. Export it with its logits, or "
            "with an input named action_mask."
        )


def _range(space: Space) -> str:
    low, high = (np.array2string(bound, precision=4, threshold=8) for bound in space.bounds)
    return f"from {low} to {high}"
