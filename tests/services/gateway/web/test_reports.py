"""The report to send: downloaded from the page, and opened with no network."""

import pytest
from playwright.sync_api import expect

import scrimmage

pytestmark = pytest.mark.slow
MARKUP = '</title></svg><img src="http://127.0.0.1:9/x"><script>document.body.remove()</script>'


@pytest.fixture
def opened(browser):
    """Opens a file with every other request blocked, and fails if the file makes one."""
    requests = []
    with browser.new_context(offline=True) as context:
        context.on("request", lambda request: requests.append(request.url))
        context.route("http*://**", lambda route: route.abort())
        page = context.new_page()

        def open_file(path):
            page.goto(path.as_uri())
            return page

        yield open_file
    assert requests and all(url.startswith("file:") for url in requests)


def test_a_job_and_a_league_are_downloaded_as_reports(page, client, opened, tmp_path):
    ranking = client.rank("tictactoe", ["random", "mcts:20"], league="to-send", games=32, seed=41)
    for address in (f"jobs/{ranking.id}", "leagues/to-send"):
        page.goto(f"/#/{address}")
        link = page.locator(f"a[href*='{address}/report']")
        with page.expect_download() as download:
            link.click()
        download.value.save_as(tmp_path / "report.html")
        report = opened(tmp_path / "report.html")
        expect(report.locator(".verdict").first).to_contain_text("mcts:20")
        expect(report.get_by_role("cell", name="random", exact=True)).to_be_visible()
        expect(report.locator("svg circle")).to_have_count(2)
    page.goto("about:blank")  # A league's page would poll for it, and log the refusal.
    client.delete_league("to-send")


def test_names_stay_text_and_keep_no_secret(opened, tmp_path):
    names = [MARKUP, 'bot:remote(api_key="hunter2-Xq9")']
    rows = [
        {"algo": name, "env": MARKUP, "seed": seed, "score": index + seed / 10}
        for index, name in enumerate(names)
        for seed in range(4)
    ]
    scrimmage.compare_scores(rows).save(tmp_path / "report.html")
    report = opened(tmp_path / "report.html")
    expect(report.get_by_role("cell", name=MARKUP, exact=True).first).to_be_visible()
    expect(report.locator("svg bdi", has_text=MARKUP)).to_have_count(1)
    expect(report.locator("img, script")).to_have_count(0)
    assert "hunter2" not in (tmp_path / "report.html").read_text()
