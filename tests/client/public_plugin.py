"""A plug-in that uses every name of `scrimmage.plugins`."""

from gymnasium.spaces import Discrete

from scrimmage.plugins import (
    DRAW,
    TERMINATED,
    TRUNCATED,
    Environment,
    Game,
    Side,
    SlotError,
    Space,
    Step,
    bot,
    environment,
)


@environment(
    name="handshake",
    version="3",
    deterministic=True,
    max_steps=5,
    max_slots=4,
    return_bounds=(0, 8),
    tasks=["polite", "brief"],
    events=["shook"],
    sides=None,
)
class Handshake(Game):
    observation_space = action_space = Discrete(2)

    def __init__(self, task, prize=1):
        self.sides, self.task, self.prize = {"host": [0], "guest": [1]}, task, prize

    def reset(self, seed):
        return Step(acting=[0, 1])

    def step(self, actions):
        return Step(
            rewards=[self.prize * actions[0], self.prize * actions[1]],
            terminated=True,
            truncated=False,
            winner=DRAW,
            reason=self.task,
            turn=1,
            events=[{"type": "shook", "side": 0}],
            info={"firm": True},
        )

    def observe(self, seat):
        return seat

    def mask(self, seat):
        return [True, True]

    def render(self):
        return "hands"


@environment("one-step")
class OneStep(Environment):
    @staticmethod
    def describe(end="terminated"):
        parts = [
            Space.box(low=0, high=1, shape=[1], dtype="float32"),
            Space.multi_discrete(nvec=[2], start=0, dtype="int64"),
            Space.multi_binary(shape=[1]),
        ]
        seen = Space.dict_of(parts={"all": Space.tuple_of(parts=parts)})
        choice = Space.discrete(n=2, start=0, dtype="int64")
        side = Side(name="agent", seats=[0], observation_space=seen, action_space=choice)
        return {"sides": [side], "masked": True}

    def __init__(self, spec, slots, end="terminated"):
        super().__init__(spec=spec, slots=slots)
        self.end = end

    def reset(self, slots, seeds):
        self.frame.acting[slots] = self.frame.mask[slots] = True
        self.frame.observation[slots] = 0

    def step(self, slots, actions):
        if self.end == "error":
            raise SlotError(slot=int(slots[0]), cause="it broke")
        self.frame.reward[slots] = actions[slots, :, 0]
        self.frame.turn[slots], self.frame.winner[slots] = 1, DRAW
        self.frame.status[slots] = TERMINATED if self.end == "terminated" else TRUNCATED


@bot(name="last", env=["handshake", "one-*"])
def last(observation, mask, rng):
    return rng.choice(mask.nonzero()[0][-1:])
