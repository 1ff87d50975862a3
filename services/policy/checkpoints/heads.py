"""What follows a state_dict's last layer: what its outputs are, and how they become actions.

The tensors hold none of this. It comes from the user's options, or from the names of a trainer
that always does the same. Whatever is left open is asked for, and never guessed.
"""

import re
from typing import NamedTuple

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.services.policy.checkpoints.layouts import TrainerLayout
from scrimmage.shared.contracts.policies.networks import Activation, Output, Question, Squash
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.networks.fit import ASK_MAX_ACTION

# `policy` is in neither list, since PyTorch's own DQN tutorial calls its Q-network `policy_net`.
_ACTOR = re.compile(r"(^|[._])(actor|pi|logits?|action_net|policy_head)([._]|$)", re.IGNORECASE)
_Q_NETWORK = re.compile(r"(^|[._])(q|qf|qnet|qnetwork|d?dqn|advantage)\d*([._]|$)", re.IGNORECASE)


class Ending(NamedTuple):
    output: Output
    activation: Activation | None
    squash: Squash | None
    unanswered: tuple[Question, ...]


def ending(
    layer: str, layout: TrainerLayout | None, options: ReadOptions, scaled: bool, noisy: bool
) -> Ending:
    """How the actor whose last linear layer is called `layer` ends.

    `scaled` says that the file holds CleanRL's `action_scale`, and `noisy` that it holds the
    standard deviations of a Gaussian.
    """
    activation: Activation | None = options.last_activation or (
        "tanh" if options.max_action else None
    )
    squash = options.squash or ("tanh" if scaled else layout.squash if layout else None)
    output: Output = options.head or ("actions" if scaled else layout.head if layout else "auto")
    is_continuous = noisy or squash is not None or options.max_action is not None
    unanswered: tuple[Question, ...] = ()
    if layout is None and output == "auto" and not is_continuous and not _ACTOR.search(layer):
        if _Q_NETWORK.search(layer):
            output = "values"
        else:
            unanswered = ("head",)
    trainer = layout.trainer if layout and layout.head == "auto" else None
    is_mean = "mu" in layer.split(".")
    if trainer == "rl_games" and is_mean and squash is None:
        raise CheckpointError(
            "An rl_games checkpoint does not say whether its actions were clipped. Pass "
            '`squash="rescale"` for clip_actions: true, the default, or else `squash="none"`.',
            "needs_option",
        )
    if trainer == "Tianshou" and options.max_action:
        squash = squash or "rescale"
    elif trainer == "Tianshou" and is_mean:
        # With `squash` and no last tanh, the user has said that the actor is unbounded.
        if squash is None or activation == "tanh":
            unbounded = 'If it is unbounded, pass `squash="rescale"`, or `squash="tanh"` for SAC.'
            raise CheckpointError(f"{ASK_MAX_ACTION} {unbounded}", "needs_option")
    elif trainer == "Tianshou":
        # Discrete actors have these names too, so only the environment tells if it is needed.
        unanswered = ("max_action",)
    return Ending(output, activation, squash, unanswered)
