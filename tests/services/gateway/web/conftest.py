"""A page in headless Chromium, which fails its test by any error on its console."""

import pytest

from tests.services.gateway.web.browsing import User, launch

PATIENCE_MILLISECONDS = 90_000
PHONE = {
    "viewport": {"width": 360, "height": 740},
    "has_touch": True,
    "is_mobile": True,
    "color_scheme": "dark",
}


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running in this thread, so it must not outlive its module.
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def expected_errors():
    """Parts of the console messages that a test brings about. Chromium logs every refusal."""
    return []


@pytest.fixture
def means():
    return "mouse"


@pytest.fixture
def user(page, means):
    return User(page, means)


@pytest.fixture
def page(browser, client, means, expected_errors):
    errors = []
    device = PHONE if means == "touch" else {}
    with browser.new_context(base_url=client.url, reduced_motion="reduce", **device) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
        assert [text for text in errors if not any(part in text for part in expected_errors)] == []
