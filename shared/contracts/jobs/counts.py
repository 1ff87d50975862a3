"""What is counted for each side of an episode, and added up for each player of a job."""

from enum import IntEnum


class Count(IntEnum):
    """A column of `Outcomes.counts`. Its name in lower case is the key in `Episodes.counts`."""

    ILLEGAL_ACTIONS = 0
    PROMPT_TOKENS = 1
    COMPLETION_TOKENS = 2
    REPLIES = 3
    ILLEGAL_REPLIES = 4
    CUT_OFF_REPLIES = 5
    MASK_OVERRIDES = 6
    RESTARTS = 7
    """How often the episode had begun before. It is the same for every side."""

    @property
    def key(self) -> str:
        return self.name.lower()
