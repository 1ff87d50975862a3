"""Writes the files in this folder with each trainer's own library, and its actions beside them.

Install one library, and run `python write.py NAME`, where NAME is a function below. The networks
are untrained and shaken, so that every tensor matters.
"""

import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

HERE = Path(__file__).parent
VECTOR, CHOICE = spaces.Box(-np.inf, np.inf, (5,)), spaces.Discrete(4)
TORQUE = spaces.Box(np.float32([-2, 0]), np.float32([2, 5]))
torch.manual_seed(0)
HISTORY = torch.randn(200, 5) * torch.tensor([0.02, 0.1, 1, 3, 9]) + 1
# The last rows lie past any normaliser's clip.
SEEN = torch.cat([HISTORY[:12], HISTORY[12:16] * 6])


def shake(module):
    for name, tensor in module.named_parameters():
        if tensor.requires_grad:
            tensor.data.normal_(0, 0.4)
            if name.endswith(("std", "std_param")):
                tensor.data.abs_()
    return module.eval()


def expect(name, package, actions, std=None):
    found = {"library": f"{package} {version(package)}", "observations": SEEN.tolist()}
    found |= {"actions": np.asarray(actions).tolist(), "std": std if std is None else std.tolist()}
    (HERE / f"{name}.json").write_text(json.dumps(found))


def rsl_rl_2():
    from rsl_rl.modules import ActorCritic, EmpiricalNormalization

    policy = shake(ActorCritic(5, 5, 2, [8, 8], [8], "elu"))
    normalizer = EmpiricalNormalization([5])
    normalizer(HISTORY)
    saved = {"model_state_dict": policy.state_dict(), "iter": 7, "infos": None}
    saved["optimizer_state_dict"] = torch.optim.Adam(policy.parameters()).state_dict()
    saved["obs_norm_state_dict"] = normalizer.state_dict()
    saved["privileged_obs_norm_state_dict"] = EmpiricalNormalization([5]).state_dict()
    torch.save(saved, HERE / "rsl_rl_2.pt")
    actions = policy.act_inference(normalizer.eval()(SEEN))
    expect("rsl_rl_2", "rsl-rl-lib", actions.detach(), policy.std)


def rsl_rl():
    from rsl_rl.models import MLPModel
    from tensordict import TensorDict

    def model(role, outputs, **more):
        seen = TensorDict({"policy": HISTORY}, [len(HISTORY)])
        made = MLPModel(seen, {role: ["policy"]}, role, outputs, [8, 8], "elu", True, **more)
        made.update_normalization(seen)
        return shake(made)

    actor = model("actor", 2, distribution_cfg={"class_name": "GaussianDistribution"})
    saved = {"actor_state_dict": actor.state_dict(), "iter": 7}
    torch.save(saved | {"critic_state_dict": model("critic", 1).state_dict()}, HERE / "rsl_rl.pt")
    actions = actor(TensorDict({"policy": SEEN}, [len(SEEN)]))
    expect("rsl_rl", "rsl-rl-lib", actions.detach(), actor.distribution.std_param)


def rl_games():
    from rl_games.algos_torch.model_builder import ModelBuilder
    from rl_games.algos_torch.players import rescale_actions

    default = {"name": "default"}
    space = {"mu_activation": "None", "sigma_activation": "None", "fixed_sigma": True}
    space |= {"mu_init": default, "sigma_init": {"name": "const_initializer", "val": 0}}
    network = {"name": "actor_critic", "separate": False, "space": {"continuous": space}}
    network["mlp"] = {"units": [8, 8], "activation": "elu", "initializer": default}
    builder = ModelBuilder().load({"model": {"name": "continuous_a2c_logstd"}, "network": network})
    config = {"actions_num": 2, "input_shape": (5,), "num_seqs": 1, "value_size": 1}
    model = builder.build(config | {"normalize_value": True, "normalize_input": True})
    model.running_mean_std(HISTORY)
    result = shake(model)({"is_train": False, "prev_actions": None, "obs": SEEN})
    saved = {"model": model.state_dict(), "epoch": 7, "frame": 700, "last_mean_rewards": 1.5}
    torch.save(saved, HERE / "rl_games.pt")
    bounds = map(torch.tensor, (TORQUE.low, TORQUE.high))
    actions = rescale_actions(*bounds, result["mus"].clamp(-1, 1))
    expect("rl_games", "rl-games", actions.detach(), result["sigmas"][0])


def skrl():
    from skrl.agents.torch.ppo import PPO
    from skrl.resources.preprocessors.torch import RunningStandardScaler
    from skrl.utils.model_instantiators.torch import deterministic_model, gaussian_model

    given = {"observation_space": VECTOR, "action_space": TORQUE, "device": "cpu"}
    net = [{"name": "net", "input": "OBSERVATIONS", "layers": [8, 8], "activations": "elu"}]
    models = {
        "policy": gaussian_model(**given, network=net, output="ACTIONS"),
        "value": deterministic_model(**given, network=net, output="ONE"),
    }
    for role, model in models.items():
        model.init_state_dict(role=role)
        shake(model)
    cfg = {"observation_preprocessor": RunningStandardScaler}
    cfg["observation_preprocessor_kwargs"] = {"size": VECTOR, "device": "cpu"}
    cfg["value_preprocessor"] = RunningStandardScaler
    cfg["value_preprocessor_kwargs"] = {"size": 1, "device": "cpu"}
    agent = PPO(models=models, cfg=cfg, **given)
    agent._observation_preprocessor(HISTORY, train=True)
    agent.save(str(HERE / "skrl.pt"))
    _, outputs = agent.act(SEEN, None, timestep=1, timesteps=2)
    expect(
        "skrl", "skrl", outputs["mean_actions"].detach(), outputs["log_std"].exp().reshape(-1)[:2]
    )


def tianshou():
    from tianshou.algorithm import DQN, PPO
    from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
    from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.utils.net.common import Net
    from tianshou.utils.net.continuous import ContinuousActorProbabilistic, ContinuousCritic

    def net(**more):
        return Net(state_shape=5, hidden_sizes=[8, 8], **more)

    def save(name, algorithm, std=None):
        torch.save(shake(algorithm).state_dict(), HERE / f"{name}.pt")
        with torch.no_grad():
            actions = [algorithm.policy.compute_action(row) for row in SEEN.numpy()]
        expect(name, "tianshou", actions, std and std())

    policy = DiscreteQLearningPolicy(model=net(action_shape=4), action_space=CHOICE)
    save("tianshou_dqn", DQN(policy=policy, optim=AdamOptimizerFactory(), target_update_freq=9))
    actor = ContinuousActorProbabilistic(preprocess_net=net(), action_shape=2)
    policy = ProbabilisticActorPolicy(
        actor=actor,
        dist_fn=lambda both: torch.distributions.Independent(torch.distributions.Normal(*both), 1),
        deterministic_eval=True,
        action_space=TORQUE,
    )
    critic = ContinuousCritic(preprocess_net=net())
    ppo = PPO(policy=policy, critic=critic, optim=AdamOptimizerFactory())
    save("tianshou_ppo", ppo, lambda: actor.sigma_param.exp().ravel())
    actor.max_action = 2.0
    save("tianshou_max_action", ppo)


def rllib():
    from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
    from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    from ray.rllib.utils.spaces.space_utils import unsquash_action

    for name, space in (("rllib_discrete", CHOICE), ("rllib_box", TORQUE)):
        module = DefaultPPOTorchRLModule(
            observation_space=VECTOR,
            action_space=space,
            model_config=DefaultModelConfig(fcnet_hiddens=[8, 8], vf_share_layers=False),
            catalog_class=PPOCatalog,
        )
        with tempfile.TemporaryDirectory() as folder:
            shake(module).save_to_path(folder)
            shutil.copy(Path(folder, "module_state.pkl"), HERE / f"{name}.pt")
        logits = module.forward_inference({"obs": SEEN})["action_dist_inputs"]
        distribution = module.get_inference_action_dist_cls().from_logits(logits)
        actions = distribution.to_deterministic().sample().detach().numpy()
        expect(name, "ray", [unsquash_action(action, space) for action in actions])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
