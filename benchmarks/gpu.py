"""A bundle on the GPU against the same machine's CPU: `python benchmarks/gpu.py [BUNDLE...]`."""

import sys
from functools import partial

import numpy as np
from published import of_shipped_bundle, publish
from scipy.signal import resample_poly
from sleepecg import get_toy_ecg
from speed_streams import FS, in_packets
from timing import Row, race, row

import protoserve

STREAMS, STREAM_S = 2000, 30


def live_streams(models: dict[str, protoserve.Model]) -> Row:
    signal = resample_poly(get_toy_ecg()[0], 25, 36)
    starts = np.linspace(0, len(signal) - STREAM_S * FS, STREAMS).astype(int)
    signals = signal[starts[:, None] + np.arange(STREAM_S * FS)]
    seconds = race({name: partial(in_packets, one, signals) for name, one in models.items()}, 2)
    work = f"Live streams kept up with, {STREAMS:,} at a time"
    return row(
        work, STREAMS * STREAM_S / seconds["cuda"], "CPU", STREAMS * STREAM_S / seconds["cpu"]
    )


for bundle in sys.argv[1:] or ["ecg"]:
    models = {device: protoserve.load(bundle, device=device) for device in ("cuda", "cpu")}
    prototypes = [p.input for p in models["cpu"].prototypes.values() if p.input is not None]
    count = 100_000 if models["cpu"].manifest.ecg else 2000
    elements = models["cpu"].network.cut((prototypes * count)[:count])
    seconds = race(
        {device: partial(model.network.explain, elements) for device, model in models.items()}
    )
    batches = row(
        f"{bundle}: inputs a second on {models['cuda'].device}",
        count / seconds["cuda"],
        "CPU",
        count / seconds["cpu"],
    )
    if models["cpu"].manifest.ecg:
        streams = live_streams(models)
    if bundle == "ecg":
        publish("speed/gpu", [of_shipped_bundle()], [batches, streams])
