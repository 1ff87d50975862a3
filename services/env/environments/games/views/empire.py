"""Empire's map, as the first side sees it."""

from scrimmage.services.env.environments.games.game import Row, State
from scrimmage.services.env.environments.games.rules import empire as rules
from scrimmage.services.env.environments.games.views import Scene, canvas, headline

_SIDES = ("blue", "red")
_TERRAIN = ("plain", "field", "mountain")
_GROUND_MARKS = {"plain": " . ", "field": ' " ', "mountain": "/^\\"}
_LEGEND = (
    'A soldier with its health, S settler, (city), [capital], " field, /^\\ mountain\n'
    "blue in capitals, red in lower case"
)

RULES = (
    "The game is Empire, on a 7 x 7 map. Capture the enemy's capital; at the turn limit, the "
    "side with more cities wins. Each turn a city earns 1 gold, or 2 on a field. Give any number "
    "of orders, one in each reply, and then end_turn. A unit acts once a turn, a cell holds one "
    "unit, and a side has at most 8.\n"
    "An order is ORDER_ROW_COLUMN, given to the unit or city in that cell. north, east, south "
    "and west move a unit one cell, never onto a mountain; north is towards row 0. A soldier "
    "that moves onto an enemy attacks it for 2 damage, and captures an empty enemy city by "
    "entering it. found_city turns a settler into a city, at least 3 steps from any other. An "
    "empty city can build_settler (4 gold, 1 health) or build_soldier (5 gold, 3 health)."
)


def scene(state: State) -> Scene:
    terrain = state.terrain.reshape(rules.SIZE, rules.SIZE).tolist()
    cities = [
        _place(cell, side) | {"capital": cell in rules.CAPITALS}
        for cell, side in enumerate(state.city.tolist())
        if side != rules.NOBODY
    ]
    units = [
        _place(cell, side)
        | {
            "kind": rules.UNITS[state.unit[cell]],
            "health": int(state.health[cell]),
            "max_health": rules.HEALTH[state.unit[cell]],
            "ready": bool(state.ready[cell]),
        }
        for cell, side in enumerate(state.army.tolist())
        if side != rules.NOBODY
    ]
    return {
        "mover": int(state.mover),
        "max_turns": int(state.max_turns),
        "gold": state.gold.tolist(),
        "terrain": [[_TERRAIN[ground] for ground in row] for row in terrain],
        "cities": cities,
        "units": units,
    }


def _place(cell: int, side: int) -> Scene:
    return {"row": cell // rules.SIZE, "column": cell % rules.SIZE, "side": side}


def text(scene: Scene) -> str:
    cells = [[f"{_GROUND_MARKS[ground]} " for ground in row] for row in scene["terrain"]]
    marks = {(city["row"], city["column"]): ("C ", "c ")[city["side"]] for city in scene["cities"]}
    for unit in scene["units"]:
        mark = f"A{unit['health']}" if unit["kind"] == "soldier" else "S "
        marks[unit["row"], unit["column"]] = mark.lower() if unit["side"] else mark
    walls = {(c["row"], c["column"]): "[]" if c["capital"] else "()" for c in scene["cities"]}
    for (row, column), mark in marks.items():
        cells[row][column] = mark.join(walls.get((row, column), "  "))
    rows = [" ".join(row).rstrip() for row in cells]
    return "\n".join([headline(scene, *_SIDES), *rows, _treasury(scene), _LEGEND])


def _treasury(scene: Scene) -> str:
    return "gold: blue {}, red {}".format(*scene["gold"])


def seat_view(scene: Scene, seat: int, observation: Row) -> str:
    """The map in words. Red gives orders on a map turned half round, and cells are named so."""

    def cell(row: int, column: int) -> str:
        return "({},{})".format(*divmod(rules.turned(row * rules.SIZE + column, seat), rules.SIZE))

    lines = [f"Turn {scene['turn']} of {scene['max_turns']}. Cells are (row,column)."]
    for ground in ("mountain", "field"):
        rows = enumerate(scene["terrain"])
        cells = [cell(r, c) for r, row in rows for c, kind in enumerate(row) if kind == ground]
        lines.append(f"{ground.capitalize()}s: {' '.join(sorted(cells)) or 'none'}")
    for owner, side in (("You have", seat), ("The enemy has", 1 - seat)):
        things = [f"{scene['gold'][side]} gold"]
        for thing in (each for each in scene["cities"] + scene["units"] if each["side"] == side):
            kind = thing.get("kind") or ("capital" if thing["capital"] else "city")
            health = f" with {thing['health']} health" if kind == "soldier" else ""
            things.append(f"a {kind} at {cell(thing['row'], thing['column'])}{health}")
        lines.append(f"{owner} {', '.join(things)}.")
    return "\n".join(lines)


def image(scene: Scene) -> canvas.Pixels:
    figure = canvas.Canvas(rules.SIZE, rules.SIZE + 0.4, 52, headline(scene, *_SIDES))
    for y, row in enumerate(scene["terrain"]):
        for x, ground in enumerate(row):
            colour = "#d9f99d" if ground == "field" else canvas.FAINT
            figure.box((x + 0.02, y + 0.02), 0.96, 0.96, colour)
            if ground == "mountain":
                peak = [(x + 0.1, y + 0.85), (x + 0.5, y + 0.15), (x + 0.9, y + 0.85)]
                figure.polygon(peak, canvas.STONE)
    for city in scene["cities"]:
        x = city["column"]
        y = city["row"]
        side = city["side"]
        if city["capital"]:
            figure.box((x, y), 1, 1, canvas.YELLOW)
        figure.box((x + 0.08, y + 0.08), 0.84, 0.84, canvas.SIDE_COLOURS[side])
        figure.box((x + 0.14, y + 0.14), 0.72, 0.72, canvas.SIDE_TINTS[side])
    for unit in scene["units"]:
        centre = unit["column"] + 0.5, unit["row"] + 0.5
        figure.disc(centre, 0.28, canvas.SIDE_COLOURS[unit["side"]])
        label = str(unit["health"]) if unit["kind"] == "soldier" else "S"
        figure.write(centre, label, canvas.PAPER)
    figure.write((0, rules.SIZE + 0.3), _treasury(scene), anchor="lm")
    return figure.pixels()
