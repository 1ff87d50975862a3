#!/usr/bin/env python3
"""Stands in for a simulator written in any language: one JSON line in, one JSON line out.

    {"reset": 7, "players": 2}      starts a game from seed 7
    {"player": 0, "action": 3}      plays a move

On their turn a player sends soldiers, one a move, to any of five outposts (actions 1 to 5), and
then ends the turn (action 0). Each outpost earns its holder its worth every turn. The first to
100 points wins, or else whoever leads after 30 turns.
"""

import json
import random
import sys

OUTPOSTS, GOAL, TURNS, GARRISON = 5, 100, 30, 4


class World:
    def __init__(self, seed, players):
        self.dice = random.Random(seed)
        self.worth = [self.dice.randint(1, 3) for _ in range(OUTPOSTS)]
        self.holder, self.soldiers = [None] * OUTPOSTS, [0] * OUTPOSTS
        self.points, self.reserve = [0] * players, [2] * players
        self.turn = self.mover = 0
        self.events = []

    def play(self, player, action):
        if player != self.mover or action not in self.legal(player):
            sys.exit(f"outposts: player {player} cannot play {action} now")
        self.events = []
        if action:
            self.send(player, action - 1)
            return
        held = (w for w, holder in zip(self.worth, self.holder, strict=True) if holder == player)
        self.points[player] += sum(held)
        self.reserve[player] = min(self.reserve[player] + 2, 6)
        self.events.append({"type": "turn_ended", "player": player})
        self.mover = (player + 1) % len(self.points)
        self.turn += self.mover == 0

    def send(self, player, post):
        self.reserve[player] -= 1
        if self.holder[post] == player:
            self.soldiers[post] += 1
        elif self.soldiers[post] == 0:
            self.holder[post], self.soldiers[post] = player, 1
            self.events.append({"type": "outpost_taken", "player": player, "outpost": post})
        else:
            won = self.dice.random() < 0.6
            self.soldiers[post] -= won
            loser = self.holder[post] if won else player
            self.events.append({"type": "soldier_lost", "player": loser, "outpost": post})

    def legal(self, player):
        full = [
            h == player and n == GARRISON for h, n in zip(self.holder, self.soldiers, strict=True)
        ]
        return [0] + [
            post + 1 for post in range(OUTPOSTS) if self.reserve[player] and not full[post]
        ]

    def view(self, player):
        """Numbers from -1 to 1, with the player's own things positive."""
        signs = [0 if holder is None else 1 if holder == player else -1 for holder in self.holder]
        rival = max(points for other, points in enumerate(self.points) if other != player)
        return [
            *signs,
            *(soldiers / GARRISON for soldiers in self.soldiers),
            *(worth / 3 for worth in self.worth),
            *(min(points / GOAL, 1) for points in (self.points[player], rival)),
            self.reserve[player] / 6,
            self.turn / TURNS,
        ]

    def report(self):
        players, best = range(len(self.points)), max(self.points)
        report = {"turn": self.turn, "mover": self.mover, "events": self.events}
        report["players"] = [{"view": self.view(p), "legal": self.legal(p)} for p in players]
        report["points"] = self.points
        if best >= GOAL or self.turn == TURNS:
            report["leaders"] = [player for player in players if self.points[player] == best]
            report["reason"] = "goal reached" if best >= GOAL else "last turn"
        return report


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "reset" in request:
            world = World(request["reset"], request["players"])
        else:
            world.play(request["player"], request["action"])
        print(json.dumps(world.report()), flush=True)
