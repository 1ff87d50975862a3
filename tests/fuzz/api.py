"""`python -m tests.fuzz.api [EXAMPLES]` has schemathesis try every route of a stack of its own."""

import json
import subprocess
import sys
from pathlib import Path

from tests.cluster import Cluster
from tests.conftest import ROOT, fetch

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"
SMALL = {"max_episodes": 1000, "max_simulations": 10, "max_queued_jobs": 20, "lease_seconds": 8}


def with_real_names(description, url):
    """Made-up names stop at a 404, so the description is made to offer some that exist."""
    one, two = (
        {"env": "llm-control", "policies": ["random"]},
        {"env": "tictactoe", "policies": ["random", "mcts:2"]},
    )
    scores = [{"algorithm": "a", "env": "e", "seed": seed, "score": 1} for seed in "01"]
    sweep = {"env": "Pendulum-v1", "policies": ["random"], "sweep": {"g": [9]}, "episodes": 2}
    bodies = {"runs": one | {"task": "all"}, "sweeps": sweep, "rankings": two, "duels": two}
    bodies |= {"comparisons": {"scores": scores}, "sessions": {"env": "tictactoe"}}
    bodies["populations"] = {"env": "cartpole", "weights": [[0] * 10]}
    ids = {
        kind: fetch(f"{url}/v1/{kind}", "POST", body).json["id"] for kind, body in bodies.items()
    }
    sessions = [ids.pop("sessions")]
    ids = {"sessions": sessions, "jobs": list(ids.values())}
    envs = {"enum": ["cartpole", "tictactoe", "llm-control", "nowhere"]}
    policy = {"enum": ["random", "mcts:2", "balancer"]}
    likely = {
        "env": envs,
        "task": {"enum": [None]},
        "wrap": {"enum": [None]},
        "env_args": {"enum": [{}, {"max_turns": 3}]},
        "episodes": {"type": "integer", "minimum": 0, "maximum": SMALL["max_episodes"]},
        "policies": {"type": "array", "items": policy, "minItems": 1, "maxItems": 2},
        "opponent": policy,
    }
    for model, schema in description["components"]["schemas"].items():
        fields = schema.get("properties", {}) if model.endswith("Request") else {}
        fields |= {name: likely[name] for name in likely.keys() & fields.keys()}
    for path, operations in description["paths"].items():
        known = {"env": envs, "policy": policy}
        if (kind := path.removeprefix("/v1/").partition("/")[0]) in ids:
            known["id"] = {"enum": ids[kind]}
        for method, operation in operations.items():
            for parameter in operation["parameters"]:
                if parameter["in"] == "path" and method != "delete":
                    parameter["schema"] = known.get(parameter["name"], parameter["schema"])
    return description


def main(examples="30"):
    with Cluster(**SMALL) as cluster:
        url = cluster.start("gateway", "env policy grader")[0].url
        cluster.connect().upload(ROOT / "examples" / "cartpole_ppo.zip", "balancer")
        description = with_real_names(fetch(f"{url}/openapi.json").json, url)
        (cluster.folder / "api.json").write_text(json.dumps(description))
        command = [Path(sys.executable).with_name("schemathesis"), "run", "api.json", "--url", url]
        command += ["--checks", CHECKS, "--max-examples", examples, "--seed", "1"]
        command += ["--phases", "fuzzing", "--request-timeout", "60", "--max-redirects", "0"]
        status = subprocess.run(command, cwd=cluster.folder).returncode
        logs = "".join(worker.log.read_text() for worker in cluster.workers).splitlines()
    lines = [json.loads(line) for line in logs if '"traceback"' in line]
    for traceback in (tracebacks := {line["traceback"] for line in lines}):
        print(traceback)
    sys.exit(status or bool(tracebacks))


if __name__ == "__main__":
    main(*sys.argv[1:])
