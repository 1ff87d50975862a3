"""Commands that share a data folder, and folders as they are found on real machines."""

import scrimmage
from tests.conftest import fetch

BOT = """
from scrimmage.plugins import bot
from lean import ACTION

@bot("push", env="cartpole")
def push(observation, mask, rng):
    return ACTION(observation)
"""


def test_two_commands_with_one_name_for_different_bots_each_play_their_own(tmp_path):
    """The plug-ins are alike, and differ only in a module that they import."""
    for name, rule in [("left", "0"), ("steady", "int(o[2] + o[3] > 0)")]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "push.py").write_text(BOT)
        (tmp_path / name / "lean.py").write_text(f"ACTION = lambda o: {rule}")

    def connect(name):
        plugins = [tmp_path / name / "push.py"]
        return scrimmage.connect(data=tmp_path / "data", plugins=plugins, workers=1)

    with connect("left") as left, connect("steady") as steady:
        for seed in range(4):
            options = {"episodes": 40, "max_steps": 50, "seed": seed}
            falls, stands = (c.run("cartpole", "bot:push", **options) for c in (left, steady))
            assert max(row.length for row in left.episodes(falls)) < 13
            assert stands.players[0].mean_return == 50
            assert not [w for w in falls.warnings + stands.warnings if "different code" in w]
        assert left.replay(stands, 0) == steady.replay(stands, 0)

        body = {"env": "cartpole", "policies": ["bot:push"], "episodes": 2}
        undecided = fetch(f"{left.url}/v1/runs", "POST", body).json
        assert "different code for bot:push" in undecided["warnings"][0]
        refused = fetch(f"{left.url}/v1/runs", "POST", body | {"plugins": ["0" * 12]})
        assert refused.json["error"]["code"] == "plugins_missing"
