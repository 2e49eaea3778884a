"""Save five real minutes of ECG as a CSV file: `python examples/demo_ecg.py OUT.csv`."""

import sys
from pathlib import Path

import numpy as np
from sleepecg import get_toy_ecg

signal, fs = get_toy_ecg()
out = Path(sys.argv[1])
out.parent.mkdir(parents=True, exist_ok=True)
np.savetxt(out, signal, fmt="%.3f", header=f"Sampling rate: {fs} Hz\nMLII")
print("Five minutes of MIT-BIH record 208. The model was trained on it, so it flatters the model.")
