import numpy as np


def load(path):
    table = np.load(path)
    return lambda states: table[states]
