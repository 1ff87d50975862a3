"""A network for Connect Four as AlphaZero has it: residual blocks, batch norm and two heads."""

from torch import nn


def convolution(inputs, outputs, size=3):
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = convolution(channels, channels)
        self.second = convolution(channels, channels)

    def forward(self, x):
        return (x + self.second(self.first(x).relu())).relu()


class ResNet(nn.Module):
    def __init__(self, blocks=3, channels=32):
        super().__init__()
        tower = [Block(channels) for _ in range(blocks)]
        self.trunk = nn.Sequential(convolution(2, channels), nn.ReLU(), *tower)
        self.policy = nn.Sequential(
            convolution(channels, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(2 * 42, 7)
        )
        self.value = nn.Sequential(
            convolution(channels, 1, 1), nn.ReLU(), nn.Flatten(), nn.Linear(42, 1), nn.Tanh()
        )

    def forward(self, boards):
        """Logits `[rows, 7]` and the mover's value `[rows, 1]`, for boards `[rows, 6, 7, 2]`."""
        features = self.trunk(boards.permute(0, 3, 1, 2))
        return self.policy(features), self.value(features)
