"""A report's size, and how long Chromium takes to show it.

    python benchmarks/report.py --data DATA [--days 14]

A day is the first lead of MIT-BIH's 48 records end to end.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from published import of_shipped_bundle, publish
from timing import race, spread

from protoserve.signals.formats import open_recording

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True)
parser.add_argument("--days", type=int, default=14)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    days, report = Path(name) / "days.npy", Path(name) / "days.html"
    headers = sorted(options.data.glob("mitdb/*.hea"))
    day = np.concatenate([open_recording(header).whole() for header in headers])
    np.save(days, np.tile(day.astype(np.float32), options.days))
    subprocess.run(
        [sys.executable, "-m", "protoserve", "score", days, "--fs", "360", "-o", report], check=True
    )
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

    def show() -> None:
        with browser.new_page() as page:
            page.goto(report.as_uri())
            page.locator("protoserve-explanation svg").wait_for()

    figures = {
        "days": options.days,
        "MB": report.stat().st_size / 1e6,
        "seconds": spread(race({"show": show})["show"]).median,
    }
    print(figures)
    publish("report", [of_shipped_bundle()], figures)
