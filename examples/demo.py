"""An ECG, a text and a series, each explained: `python examples/demo.py FOLDER`.

The ECG is five minutes of MIT-BIH record 208. The model was trained on it, so it flatters.
The forty reviews beside this file, and the series, are made up and model-labelled.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sleepecg import get_toy_ecg

import protoserve
from protoserve_training import Classifier

out = Path(sys.argv[1])
out.mkdir(parents=True, exist_ok=True)


def show(explanation: protoserve.Explanation, name: str) -> None:
    (out / name).write_text(explanation.to_svg(), encoding="utf-8")
    print(f"{explanation.sentence}\nSee {out / name}\n", flush=True)


signal, fs = get_toy_ecg()
np.savetxt(out / "demo.csv", signal, fmt="%.3f", header=f"Sampling rate: {fs} Hz\nECG (mV)")
for name in ("demo.jsonl", "demo.html"):
    command = [sys.executable, "-m", "protoserve", "score", out / "demo.csv", "-o", out / name]
    subprocess.run(command, check=True, capture_output=name == "demo.jsonl")

beats = protoserve.ecg.score(signal, fs)
episode = max((one for one in beats.episodes if one.label == "trigeminy"), key=lambda e: e.beats)
print(f"\n{episode.sentence} One of its beats:")
show(beats[int(beats.samples.searchsorted(episode.explanation.sample))], "rhythm.svg")

reviews = pd.read_csv(Path(__file__).with_name("reviews.csv"))
model = Classifier("text", {"model.frozen_layers": "all"}).fit(reviews.text, reviews.label)
text = "It is close to the station. The sofa was disgusting. The man at the desk was rude."
show(model.explain([text])[0], "text.svg")

rng = np.random.default_rng(0)
rows = np.sin(np.arange(120) / 6) + rng.normal(0, 0.1, (61, 120))
for row in rows[::2]:
    start = rng.integers(10, 100)
    row[start : start + 9] += 2 * np.hanning(9)
model = Classifier("series").fit(rows[:60], ["knocking", "smooth"] * 30)
show(model.explain(rows[60:])[0], "series.svg")
