import shutil

import pytest
from firefox import running_firefox
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def firefox():
    with running_firefox() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that fails its test on any error, dialog or request to another origin."""
    page, trouble = browser.new_page(viewport={"width": 1100, "height": 800}), []
    page.allowed, page.expected = ["file:", "data:", "blob:"], []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on(
        "request",
        lambda request: request.url.startswith(tuple(page.allowed)) or trouble.append(request.url),
    )
    yield page
    page.close()
    assert [one for one in trouble if not str(one).startswith(tuple(page.expected))] == []
