"""The parsers of text that users and language models write, as targets for the fuzzer."""

import math
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from scrimmage.client.scores.runs import read_scores
from scrimmage.services.policy.language_models.answers import read_answer, split_thoughts
from scrimmage.shared.contracts.arguments import canonical
from scrimmage.shared.contracts.environments.wrappers import parse_wrappers, wrap_text
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.zoo import read_config

LEGAL = {"cell_1": 1, "cell_4": 4, "x(0,1)": 7}
ARGUMENT_SEEDS = [b'bot:a(depth=3,style="bold",w=[1.5,-2],on=true,m={"k":None})', b"llm:m"]
WRAPPER_SEEDS = [b"TimeFeature,History(horizon=4),gymnasium.wrappers.ClipAction"]
ANSWER_SEEDS = [b"<think>cell_0?</think>Answer: cell_4", b"\\boxed{4}", b"I play X(0, 1)."]
SCORE_SEEDS = [
    b"algo,env,seed,score\nppo,A,0,1.5\nppo,A,1,-2e3\n",
    b'\xef\xbb\xbfTitle\r\nalgo;env;seed;step;score\r\n"a;b";A;0;10;1.234,5\r\n',
]
CONFIG_SEEDS = [
    b"!!python/object/apply:collections.OrderedDict\n- - [normalize, \"{'norm_obs': True}\"]\n",
    b"frame_stack: 4\nenv_kwargs: dict(g=9.8)\nenv_wrapper:\n- a.History: {horizon: 2}\n- B\n",
]


@contextmanager
def saved(name, data):
    with tempfile.TemporaryDirectory() as folder, suppress(ScrimmageError):
        (path := Path(folder, name)).write_bytes(data)
        yield path


def read_arguments(data):
    try:
        text = canonical(data.decode(errors="replace"))
    except ScrimmageError:
        return
    assert canonical(text) == text


def read_wrappers(data):
    try:
        text = wrap_text(parse_wrappers(data.decode(errors="replace")))
    except ValueError:
        return
    assert wrap_text(parse_wrappers(text)) == text


def read_reply(data):
    values = read_answer(split_thoughts(data.decode(errors="replace"))[1], [LEGAL]).action
    assert values is None or values[0] in LEGAL.values()


def read_score_file(data):
    with saved("scores.csv", data) as path:
        assert all(math.isfinite(row["score"]) for row in read_scores(path))


def read_zoo_config(data):
    with saved("config.yml", data) as path:
        read_config(path.with_name("model.zip"), ignore_wrappers=False)
