import jax
import orbax.checkpoint as ocp
from flax_mlp import MLP


def load(path):
    params = ocp.StandardCheckpointer().restore(path)
    apply = jax.jit(MLP(actions=2).apply)
    return lambda observations: apply(params, observations)
