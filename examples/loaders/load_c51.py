import torch
from networks import c51_layers


def load(path):
    net = torch.nn.ModuleDict({"network": c51_layers(observations=4, actions=2, atoms=101)})
    net.register_buffer("atoms", torch.empty(101))
    net.load_state_dict(torch.load(path, weights_only=True, map_location="cpu")["model_weights"])
    net.forward = lambda x: net.network(x).view(len(x), 2, 101).softmax(2) @ net.atoms
    return net
