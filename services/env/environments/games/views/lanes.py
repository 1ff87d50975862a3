"""The whole field of Lanes, which no hero sees."""

from scrimmage.services.env.environments.games.game import State
from scrimmage.services.env.environments.games.rules import lanes as rules
from scrimmage.services.env.environments.games.views import Scene, canvas, headline

_SIDES = ("blue", "red")
_LETTERS = "ABCDEabcde"
# Heroes may share a cell, so each has its own corner of it.
_NOOKS = ((0.3, 0.3), (0.7, 0.3), (0.5, 0.5), (0.3, 0.7), (0.7, 0.7))


def scene(state: State) -> Scene:
    bases = [
        {"side": side, "x": x, "y": rules.BASE_Y, "health": int(state.bases[side])}
        for side, x in enumerate(rules.BASE_X)
    ]
    heroes = [
        {"seat": seat, "side": seat // rules.TEAM}
        | {name: int(state[name][seat]) for name in ("x", "y", "health", "respawn")}
        for seat in range(rules.SEATS)
    ]
    return {
        "max_turns": int(state.max_turns),
        "map": list(rules.MAP),
        "sight": rules.SIGHT,
        "base_health": rules.BASE_HEALTH,
        "hero_health": rules.HERO_HEALTH,
        "bases": bases,
        "heroes": heroes,
    }


def text(scene: Scene) -> str:
    cells = [list(row) for row in scene["map"]]
    for base in scene["bases"]:
        cells[base["y"]][base["x"]] = "@"
    rosters = [
        f"{name:<4} base {base['health']:>2}"
        for name, base in zip(_SIDES, scene["bases"], strict=True)
    ]
    for hero in scene["heroes"]:
        letter = _LETTERS[hero["seat"]]
        rosters[hero["side"]] += f"  {letter}:{hero['health'] or '-'}"
        if hero["health"]:
            cells[hero["y"]][hero["x"]] = letter
    return "\n".join([headline(scene, *_SIDES), *map(" ".join, cells), *rosters])


def image(scene: Scene) -> canvas.Pixels:
    figure = canvas.Canvas(rules.WIDTH, rules.HEIGHT + 0.7, 34, headline(scene, *_SIDES))
    for y, row in enumerate(scene["map"]):
        for x, ground in enumerate(row):
            figure.box((x, y), 1, 1, canvas.STONE if ground == "#" else canvas.FAINT)
    for base in scene["bases"]:
        side, share = base["side"], base["health"] / scene["base_health"]
        figure.box((base["x"], base["y"]), 1, 1, canvas.SIDE_COLOURS[side])
        figure.box((base["x"] + 0.1, base["y"] + 0.1), 0.8, 0.8, canvas.SIDE_TINTS[side])
        corner = side * (rules.WIDTH - 7), rules.HEIGHT + 0.3
        figure.bar(corner, 7, 0.4, share, canvas.SIDE_COLOURS[side])
    for hero in scene["heroes"]:
        if hero["health"]:
            across, down = _NOOKS[hero["seat"] % rules.TEAM]
            x, y = hero["x"] + across, hero["y"] + down
            figure.disc((x, y), 0.22, canvas.SIDE_COLOURS[hero["side"]])
            share = hero["health"] / scene["hero_health"]
            figure.bar((x - 0.25, y - 0.36), 0.5, 0.08, share, canvas.GREEN)
    return figure.pixels()
