"""A report's size, and how long Chromium takes to show it.

    python benchmarks/report.py MITDB [--days 14]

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
from timing import race, spread

from protoserve.signals.formats import open_recording

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mitdb", type=Path)
parser.add_argument("--days", type=int, default=1)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    days, report = Path(name) / "days.npy", Path(name) / "days.html"
    headers = sorted(options.mitdb.glob("*.hea"))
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

    print(
        f"{report.stat().st_size / 1e6:.1f} MB, shown in {spread(race({'show': show})['show'])} s"
    )
