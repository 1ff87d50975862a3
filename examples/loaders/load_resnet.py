import torch
from resnet import ResNet


def load(path):
    net = ResNet(blocks=3, channels=32)
    net.load_state_dict(torch.load(path, weights_only=True, map_location="cpu"))
    return net
