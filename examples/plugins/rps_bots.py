"""Three bots that beat each other in a circle.

scrimmage run openspiel:matrix_rps bot:rock bot:paper --plugin examples/plugins/rps_bots.py
"""

from scrimmage.plugins import bot

GAME = "openspiel:matrix_rps"
ROCK, PAPER, SCISSORS = range(3)


@bot("rock", env=GAME)
def rock(observation, mask, rng):
    return ROCK


@bot("paper", env=GAME)
def paper(observation, mask, rng):
    return PAPER


@bot("scissors", env=GAME)
def scissors(observation, mask, rng):
    return SCISSORS
