"""What each command's `--help` shows: an example, and the options that most users need."""

from typing import NamedTuple


class Guide(NamedTuple):
    example: str
    options: str = ""


GUIDES = {
    "": Guide("run connect4 mcts:100 random"),
    "run": Guide(
        "run CartPole-v1 model.zip -n 1000 --out report.html",
        "--episodes --seed --env-arg --plugin --out --json",
    ),
    "rank": Guide(
        "rank CartPole-v1 checkpoints/ --best --out report.html",
        "--best --by --league --watch --seed --out",
    ),
    "duel": Guide(
        "duel connect4 new.zip old.zip --not-worse 20",
        "--not-worse --max-games --seed --out --json",
    ),
    "compare": Guide(
        "compare 'runs/{algo}/{env}/seed{seed}' --out table.tex",
        "--scores --env --curves --checkpoint --out",
    ),
    "exploit": Guide("exploit tictactoe checkpoints/ --out report.html", "--actions --out --json"),
    "smoke": Guide(
        "smoke connect4 --opponent frozen.zip", "--opponent --steps --timeout --seed --plugin"
    ),
    "replay": Guide("replay JOB worst --render worst.gif", "--render --limit --player --fps"),
    "train": Guide(
        "train cartpole --out policy.safetensors --out report.html",
        "--method --target --budget --opponent --seed --out",
    ),
    "status": Guide("status --url http://localhost:8000", "--url --data --json"),
    "up": Guide(
        "up --workers 4 --plugin my_env.py", "--port --host --data --workers --device --plugin"
    ),
    "serve": Guide(
        "serve env policy --redis redis://localhost:6379", "--redis --bus --data --device --plugin"
    ),
    "envs": Guide("envs connect4"),
    "envs list": Guide("envs list Pong", "--plugin --json"),
    "envs show": Guide("envs show connect4", "--task --env-arg --plugin --json"),
    "envs check": Guide("envs check my_game --plugin my_game.py", "--plugin --episodes --env-arg"),
    "policies": Guide("policies add model.zip --name champion"),
    "policies list": Guide("policies list", "--json"),
    "policies add": Guide(
        "policies add model.zip --name champion", "--name --loader --vecnormalize --activation"
    ),
    "policies show": Guide("policies show model.zip", "--loader --vecnormalize --json"),
    "policies export": Guide("policies export champion --out champion.safetensors", "--out"),
    "policies delete": Guide("policies delete champion --dry-run", "--dry-run --json"),
    "policies prune": Guide("policies prune --dry-run", "--dry-run --json"),
    "leagues": Guide("leagues main"),
    "leagues list": Guide("leagues list", "--json"),
    "leagues show": Guide("leagues show main --out report.html", "--out --json"),
    "leagues remove": Guide("leagues remove main random", "--json"),
    "leagues delete": Guide("leagues delete main", "--json"),
    "jobs": Guide("jobs --status running"),
    "jobs list": Guide("jobs list --kind duel", "--kind --env --name --status --limit --json"),
    "jobs show": Guide("jobs show JOB --out report.html", "--out --json"),
    "jobs cancel": Guide("jobs cancel JOB", "--json"),
    "jobs delete": Guide("jobs delete JOB", "--json"),
}
