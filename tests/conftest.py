import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from browser import install
from hearts import fibrillating, laid, median_beats
from hypothesis import HealthCheck, settings
from playwright.sync_api import expect, sync_playwright
from support import FIXTURES, ROOT, examples, serving

import protoserve
from protoserve._core.device import gpu_count
from protoserve.signals.formats import open_recording

os.environ["BENTOML_DO_NOT_TRACK"] = "true"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=examples(30),
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
expect.set_options(timeout=30_000)


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the processes end together."""
    longest = ("training", "export", "release", "cli")
    items.sort(key=lambda item: item.path.parent.name not in longest)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_count():
        (pytest.fail if os.environ.get("PROTOSERVE_REQUIRE_GPU") else pytest.skip)(
            "needs an NVIDIA GPU"
        )


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("PROTOSERVE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "mitdb").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the public data in {folder}")
    return folder


@pytest.fixture(scope="session")
def record(data):
    """The first seconds of a MIT-BIH record, at 360 Hz."""
    whole = cache(lambda name: open_recording(data / "mitdb" / name).whole())
    return lambda name, seconds=1805: whole(name)[: seconds * 360].copy()


@pytest.fixture(scope="session")
def shapes(data, record):
    """A normal and a ventricular beat, to lay out in any rhythm."""
    return median_beats(data, record, "119")


@pytest.fixture(scope="session")
def eventful(shapes):
    """Sinus rhythm, with VT from about 25 s to 40 s, and VF from 55 s to 75 s."""
    plan = [("N", 0.8)] * 31 + [("V", 0.38)] * 40 + [("N", 0.8)] * 60
    signal = laid(shapes, plan)[0]
    signal[55 * 360 : 75 * 360] = fibrillating(20)
    return signal


@pytest.fixture(scope="session")
def npm_app(tmp_path_factory):
    """A folder outside the checkout, with the JavaScript package installed from `npm pack`."""
    install(folder := tmp_path_factory.mktemp("app"))
    return folder


@pytest.fixture(scope="session")
def ecg():
    return protoserve.load("ecg")


@pytest.fixture(scope="session")
def sesm():
    return protoserve.load(FIXTURES / "sesm" / "bundle")


@pytest.fixture(scope="session")
def gaprotonet():
    return protoserve.load(FIXTURES / "gaprotonet" / "bundle")


@pytest.fixture(scope="session")
def server():
    """`bentoml serve` in the checkout, with one bundle of each kind that the tests need."""
    named = ",".join(
        f"{name}={FIXTURES / name / 'bundle'}" for name in ("sesm", "gaprotonet", "series")
    )
    with serving(PROTOSERVE_MODEL=f"ecg,{named}") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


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
