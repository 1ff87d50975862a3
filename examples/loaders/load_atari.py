import torch
from networks import AtariAgent


def load(path):
    weights = torch.load(path, weights_only=True, map_location="cpu")
    agent = AtariAgent(actions=len(weights["actor.bias"]))
    agent.load_state_dict(weights)
    agent.forward = lambda frames: agent.actor(agent.network(frames.view(-1, 4, 84, 84) / 255))
    return agent
