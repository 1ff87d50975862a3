"""How busy a job keeps a language model's server, which is slow, uneven and faulty.

python -m benchmarks.language_models
"""

import os
import random
import statistics
import time
from typing import Any

from benchmarks.harness import default_stack
from scrimmage.shared.runtime.settings import settings
from tests.agents.scripted_server import KEY, Scripted, ScriptedServer, legal_in

GAMES = {"tictactoe": 400, "openspiel:tic_tac_toe": 400}
DELAYS = 0.25, 0.75
FAULTS = {"429": 0.03, "500": 0.02, "cut off": 0.05, "": 0.9}


def main() -> None:
    chance = random.Random(0)

    def script(body: dict[str, Any]) -> Scripted:
        delay = chance.uniform(*DELAYS)
        match chance.choices(list(FAULTS), list(FAULTS.values()))[0]:
            case "429":
                return Scripted(status=429, headers={"retry-after-ms": "500"})
            case "500":
                return Scripted(status=500, delay=delay)
            case "cut off":
                return Scripted("Let me think about", delay, cut_off=True)
        return Scripted(f"Answer: {chance.choice(legal_in(body)[0])}", delay)

    os.environ["SCRIMMAGE_KEY_M"] = KEY
    print("\n| Game | replies a second | concurrency / latency | share |\n|---|--:|--:|--:|")
    with ScriptedServer() as server, default_stack(models=[server.declared()]) as client:
        for env, games in GAMES.items():
            client.run(env, ["llm:m", "random"], episodes=4)
            server.follow(script)
            began = time.perf_counter()
            run = client.run(env, ["llm:m", "random"], episodes=games)
            rate = run.players[0].replies.total / (time.perf_counter() - began)
            latency = statistics.mean(step.delay for _, _, step in server.replied)
            ideal = settings().model_requests / latency
            print(f"| `{env}` | {rate:.1f} | {ideal:.1f} | {rate / ideal:.1%} |", flush=True)
            server.follow(lambda body: Scripted(legal_in(body)[0][0]))


if __name__ == "__main__":
    main()
