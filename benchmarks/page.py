"""How long the web page takes to open a league of 2,000 and a list of 10,000 jobs.

Each is timed from a new tab with an empty cache, beside the same view of a nearly empty store.
"""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import Browser, sync_playwright

import scrimmage
from benchmarks.harness import REPEATS, default_stack
from tests.services.gateway.web.browsing import launch, linear

PLAYERS = 2000
JOBS = 10_000
LEAGUE_VIEWS = {"A league": ("leagues/{}", ".ladder tbody tr")}
JOB_VIEWS = {
    "The jobs": ("jobs", "tbody tr"),
    "The jobs, filtered to the oldest": ("jobs?name=first", "tbody tr"),
}


def add_league(client: scrimmage.Client, players: int) -> None:
    def upload(number: int) -> object:
        return client.upload(linear(18, 9, number, step=number), f"snapshot-{number}")

    with ThreadPoolExecutor(16) as threads:
        policies = list(threads.map(upload, range(players)))
    assert len(client.rank("tictactoe", policies, league=str(players)).players) == players


def add_jobs(client: scrimmage.Client, jobs: int) -> None:
    def run(number: int) -> None:
        name = f"run {number}" if number else "first"
        client.run("cartpole", ["random"], episodes=1, seed=number, name=name)

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(run, range(jobs)))


def seconds_to_open(browser: Browser, url: str, shown: str) -> float:
    with browser.new_context() as context:
        page = context.new_page()
        began = time.perf_counter()
        page.goto(url)
        page.locator(shown).first.wait_for()
        # The second frame begins once the first has been painted.
        page.evaluate("new Promise((r) => requestAnimationFrame(() => requestAnimationFrame(r)))")
        return time.perf_counter() - began


def measure(add: Callable[[scrimmage.Client, int], None], most: int, views: dict) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in views}
    for size in (3, most):
        with default_stack() as client:
            add(client, size)
            with sync_playwright() as playwright:
                browser = launch(playwright)
                for name, (link, shown) in views.items():
                    url = f"{client.url}/#/{link.format(size)}"
                    times = [seconds_to_open(browser, url, shown) for _ in range(REPEATS)]
                    seconds[name].append(statistics.median(times))
    for name, (small, large) in seconds.items():
        print(
            f"| {name} | {most:,} | {large:.2f} | {small:.2f} | {large / small:.1f} |", flush=True
        )


def main(*parts: str) -> None:
    print("| View | Size | Seconds to open | With 3 | Ratio |\n|---|--:|--:|--:|--:|")
    if "league" in (parts or ["league"]):
        measure(add_league, PLAYERS, LEAGUE_VIEWS)
    if "jobs" in (parts or ["jobs"]):
        measure(add_jobs, JOBS, JOB_VIEWS)


if __name__ == "__main__":
    main(*sys.argv[1:])
