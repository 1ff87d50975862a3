"""The whole field of Lanes, which no hero sees."""

from scrimmage.services.env.environments.games.game import Row, State
from scrimmage.services.env.environments.games.rules import lanes as rules
from scrimmage.services.env.environments.games.views import Scene, canvas, headline

_SIDES = ("blue", "red")
_LETTERS = "ABCDEabcde"
# Heroes may share a cell, so each has its own corner of it.
_NOOKS = ((0.3, 0.3), (0.7, 0.3), (0.5, 0.5), (0.3, 0.7), (0.7, 0.7))

RULES = (
    "You are one of five heroes, who attack the enemy's base and defend their own. The field has "
    "columns 0 to 16 and rows 0 to 6. Your base is at column 0, row 3, and the enemy's at column "
    "16, row 3. Walls fill columns 3 to 6 and 10 to 13 of rows 1, 2, 4 and 5. forward is towards "
    "column 16, and up is towards row 0.\n"
    "In each step you choose a move and a target. You see 4 cells and shoot 2, counted along "
    "rows and columns; three shots in four hit, for 1 damage. A hero has 6 health, and returns "
    "20 turns after it falls. A base has 20. Destroy the enemy's base, or have the healthier one "
    "at the turn limit."
)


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


def seat_view(scene: Scene, seat: int, observation: Row) -> str:
    """What a hero sees, in words. It is made from the observation, as the scene shows everyone."""
    own = observation[: rules.OWN_FIELDS]
    others = observation[rules.OWN_FIELDS :]
    sizes = rules.WIDTH - 1, rules.HEIGHT - 1, rules.HERO_HEALTH
    column, row, health = (round(share * size) for share, size in zip(own, sizes, strict=False))
    enemy_base = f"has {own[7] * rules.BASE_HEALTH:.0f} health" if own[6] else "is out of sight"
    lines = [
        f"Turn {scene['turn']} of {scene['max_turns']}.",
        f"You are at column {column}, row {row}, with {health} health."
        if health
        else f"You have fallen, and return in {own[3] * rules.RESPAWN_TURNS:.0f} turns.",
        f"Your base has {own[5] * rules.BASE_HEALTH:.0f} health. The enemy's {enemy_base}.",
    ]
    for index, (seen, *shares) in enumerate(others.reshape(-1, rules.HERO_FIELDS), 1 - rules.TEAM):
        if seen:
            ahead, below, left = (round(a * b) for a, b in zip(shares, sizes, strict=True))
            who = "An ally" if index < 0 else f"enemy_{index}"
            lines.append(f"{who} is at column {column + ahead}, row {row + below}: {left} health.")
    return "\n".join(lines)


def image(scene: Scene) -> canvas.Pixels:
    figure = canvas.Canvas(rules.WIDTH, rules.HEIGHT + 0.7, 34, headline(scene, *_SIDES))
    for y, row in enumerate(scene["map"]):
        for x, ground in enumerate(row):
            figure.box((x, y), 1, 1, canvas.STONE if ground == "#" else canvas.FAINT)
    for base in scene["bases"]:
        side = base["side"]
        share = base["health"] / scene["base_health"]
        figure.box((base["x"], base["y"]), 1, 1, canvas.SIDE_COLOURS[side])
        figure.box((base["x"] + 0.1, base["y"] + 0.1), 0.8, 0.8, canvas.SIDE_TINTS[side])
        corner = side * (rules.WIDTH - 7), rules.HEIGHT + 0.3
        figure.bar(corner, 7, 0.4, share, canvas.SIDE_COLOURS[side])
    for hero in scene["heroes"]:
        if hero["health"]:
            across, down = _NOOKS[hero["seat"] % rules.TEAM]
            x = hero["x"] + across
            y = hero["y"] + down
            figure.disc((x, y), 0.22, canvas.SIDE_COLOURS[hero["side"]])
            share = hero["health"] / scene["hero_health"]
            figure.bar((x - 0.25, y - 0.36), 0.5, 0.08, share, canvas.GREEN)
    return figure.pixels()
