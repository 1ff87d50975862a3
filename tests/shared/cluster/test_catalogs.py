"""One description of an environment, from workers that offer different bots."""

from scrimmage.services.env.environments import games
from scrimmage.shared.cluster.catalogs import _with_bots_of
from scrimmage.shared.contracts.environments.specs import EnvChoice


def test_another_workers_bot_is_still_logged_if_it_is_not_deterministic():
    plain = games.describe(EnvChoice(id="tictactoe"))
    added = {"bots": (*plain.bots, "bot:seeded", "bot:served"), "logged_bots": ("bot:served",)}
    merged = _with_bots_of(plain.model_copy(update=added), plain)
    assert merged.bots == added["bots"]
    assert merged.logged_bots == ("bot:served",)
