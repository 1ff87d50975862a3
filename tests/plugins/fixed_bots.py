"""A bot that uses no chance, and does not say so."""

import zlib

import numpy as np

from scrimmage.plugins import bot


@bot("hashing", env="connect4")
class Hashing:
    def __init__(self, salt=0):
        self.salt = salt

    def act(self, observation, mask, rng):
        legal = np.flatnonzero(mask)
        return int(legal[zlib.crc32(np.asarray(observation).tobytes(), self.salt) % len(legal)])
