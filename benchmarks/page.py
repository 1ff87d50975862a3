"""How long the web page takes to open a league of 2,000 and a list of 10,000 jobs.

Each is timed from a new tab with an empty cache, beside the same view of a nearly empty store.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import Browser, sync_playwright

import scrimmage
from benchmarks.harness import REPEATS, default_stack
from tests.services.gateway.web.browsing import launch, linear

PLAYERS, JOBS = 2000, 10_000
VIEWS = {
    "A league": ("leagues/{}", ".ladder tbody tr"),
    "The jobs": ("jobs", "tbody tr"),
    "The jobs, filtered to the oldest": ("jobs?name=first", "tbody tr"),
}


def fill(client: scrimmage.Client, league: str, players: int, jobs: int) -> None:
    def upload(number: int) -> object:
        return client.upload(linear(18, 9, number, step=number), f"snapshot-{number}")

    def run(number: int) -> None:
        client.run("cartpole", ["random"], episodes=1, seed=number, name=f"run {number}")

    with ThreadPoolExecutor(16) as threads:
        policies = list(threads.map(upload, range(players)))
        ranking = client.rank("tictactoe", policies, league=league, name=f"first of {league}")
        assert len(ranking.players) == players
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


def measure(client: scrimmage.Client, league: str) -> dict[str, float]:
    with sync_playwright() as playwright:
        browser = launch(playwright)
        return {
            name: statistics.median(
                seconds_to_open(browser, f"{client.url}/#/{link.format(league)}", shown)
                for _ in range(REPEATS)
            )
            for name, (link, shown) in VIEWS.items()
        }


def main() -> None:
    with default_stack() as client:
        fill(client, "small", 3, 3)
        small = measure(client, "small")
        fill(client, "large", PLAYERS, JOBS)
        large = measure(client, "large")
    print(f"| Seconds to open | 3 players and jobs | {PLAYERS:,} and {JOBS:,} | Ratio |")
    print("|---|--:|--:|--:|")
    for name in VIEWS:
        print(
            f"| {name} | {small[name]:.2f} | {large[name]:.2f} | {large[name] / small[name]:.1f} |"
        )


if __name__ == "__main__":
    main()
