"""A bundle on the GPU against the same machine's CPU: `python benchmarks/gpu.py [BUNDLE...]`."""

import sys
from functools import partial

from timing import race, row

import protoserve

for bundle in sys.argv[1:] or ["ecg"]:
    models = {device: protoserve.load(bundle, device=device) for device in ("cuda", "cpu")}
    prototypes = [p.input for p in models["cpu"].prototypes.values() if p.input is not None]
    count = 100_000 if models["cpu"].manifest.ecg else 2000
    elements = models["cpu"].network.cut((prototypes * count)[:count])
    seconds = race(
        {device: partial(model.network.explain, elements) for device, model in models.items()}
    )
    row(
        f"{bundle}: inputs a second on {models['cuda'].device}",
        count / seconds["cuda"],
        "CPU",
        count / seconds["cpu"],
    )
