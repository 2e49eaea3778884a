"""Explain a series, a protein or a cut beat with ONNX Runtime and NumPy alone, without protoserve.

python examples/onnx_alone.py BUNDLE 0.1 0.4 0.9 ...
python examples/onnx_alone.py BUNDLE MKTAYIAKQR...
python examples/onnx_alone.py protoserve/models/ecg BEAT.json
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

bundle = Path(sys.argv[1])
manifest = json.loads((bundle / "manifest.json").read_text())
spec, labels = manifest["input"], manifest["labels"]

if spec["kind"] == "beat":  # as `to_dicts(inputs=True)` gives it, in one lead
    beat = json.loads(Path(sys.argv[2]).read_text())
    names = ("wave", "usual", "spread", "intervals", "usual_s", "rhythms")
    feed = {name: np.array([beat[name]], np.float32) for name in names}
else:
    if spec["kind"] == "symbols":
        symbols = sys.argv[2].upper()[: spec["max_length"]]
        elements = np.array([[spec["alphabet"].find(symbol) + 2 for symbol in symbols]])
    else:
        series = (np.array(sys.argv[2:], float)[: spec["max_length"]] - spec["mean"]) / spec["std"]
        series = np.pad(series, (0, -len(series) % spec["element_length"]))
        elements = series.reshape(1, -1, spec["element_length"]).astype(np.float32)
    feed = {"elements": elements, "segments": np.ones(elements.shape[:2], np.int64)}

session = onnxruntime.InferenceSession(bundle / "model.onnx", providers=["CPUExecutionProvider"])
outputs = session.run(["logits", "contributions", "masks", "similarities"], feed)
logits, contributions, masks, similarities = (output[0] for output in outputs)

rival, winner = np.argsort(logits)[-2:]
supports = contributions[:, winner] - contributions[:, rival]
print(labels[winner])
for head in np.argsort(-supports):
    if masks[head].any():
        prototype = manifest["slots"][head]["prototypes"][similarities[head].argmax()]
        print(f"{supports[head]:+.2f} elements {np.flatnonzero(masks[head])}, like {prototype}")
