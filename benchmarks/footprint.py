"""What a large run costs in time, memory and store."""

import time

import redis

from benchmarks.harness import default_stack, worker_megabytes
from benchmarks.networks import as_file, connect4_actor


def main() -> None:
    print("\n| `connect4` episodes | seconds | largest worker, MB | store, bytes an episode |")
    print("|--:|--:|--:|--:|")
    with default_stack() as client:
        policies = [client.upload(as_file(connect4_actor(seed))) for seed in range(2)]
        store = redis.Redis.from_url(client.status().store)
        client.delete(client.run("connect4", policies, episodes=50_000))
        for episodes in (100_000, 1_000_000):
            before = store.info()["used_memory"]
            began = time.perf_counter()
            peaks: list[float] = []
            run = client.run("connect4", policies, episodes=episodes, wait=False)
            for _ in client.results(run, ["summary"]):
                peaks.append(max(worker_megabytes(client).values()))
            seconds = time.perf_counter() - began
            stored = store.info()["used_memory"] - before
            print(f"| {episodes:,} | {seconds:.1f} | {max(peaks):.0f} | {stored / episodes:.0f} |")


if __name__ == "__main__":
    main()
