"""A report's size, and how long Chromium takes to show it: `python benchmarks/report.py MITDB`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from timing import race, spread

from protoserve.signals.formats import open_recording

with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    day, report = Path(name) / "day.npy", Path(name) / "day.html"
    np.save(
        day,
        np.concatenate(
            [open_recording(header).whole() for header in sorted(Path(sys.argv[1]).glob("*.hea"))]
        ),
    )
    subprocess.run(
        [sys.executable, "-m", "protoserve", "score", day, "--fs", "360", "-o", report], check=True
    )
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

    def show() -> None:
        with browser.new_page() as page:
            page.goto(report.as_uri())
            page.locator("protoserve-explanation svg").wait_for()

    print(
        f"{report.stat().st_size / 1e6:.1f} MB, shown in {spread(race({'show': show})['show'])} s"
    )
