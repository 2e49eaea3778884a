"""An app that has only protoserve-slim: `python slim_app.py FIXTURES [MODULE...]`.

The modules that are named cannot be imported, for a trial in an environment that has them.
"""

import json
import sys
from pathlib import Path

sys.modules.update(dict.fromkeys(sys.argv[2:]))

import numpy as np  # noqa: E402

import protoserve  # noqa: E402

fixtures = Path(sys.argv[1])
stored = sorted(fixtures.glob("v*/*/expected.json"))
assert len(stored) > 20
for path in stored:
    expected = json.loads(path.read_text())
    results = protoserve.load(path.with_name("bundle")).explain([row["input"] for row in expected])
    assert [row.label for row in results] == [row["label"] for row in expected], path
    assert all(row["sentence"] for row in results.to_dicts())

signal = np.tile(np.load(fixtures / "v1/ecg/signal.npy"), 30)
beats = protoserve.ecg.score(signal, fs=360)
assert len(beats.to_jsonl().splitlines()) == len(beats) == beats.summary["beats"] > 500
assert len(protoserve.ecg.score(np.column_stack([signal, -signal]), fs=360)) > 500
assert beats.relabel({beats.samples[0]: "V"}).labels[0] == "V"
for old in fixtures.glob("v*/ecg/bundle"):
    assert len(protoserve.ecg.score(signal[:20_000], fs=360, model=old)) > 20

stream = protoserve.ecg.Stream(fs=360)
samples = list(stream.push(signal[:50_000]).samples)
stream = protoserve.ecg.Stream.restore(stream.snapshot())
samples += [*protoserve.ecg.push_many([stream], [signal[50_000:]])[0].samples]
assert [*samples, *stream.close().samples] == list(beats.samples)

np.savetxt("holter.csv", signal[:9000])
Path("marks.csv").write_text("action,sample,end\nunreadable,3600,5400\n")
for package, call in [
    ("pyarrow", beats.to_pandas),
    ("pyarrow", beats.to_arrow),
    ("pandas", lambda: beats.table("windows")),
    ("quickjs-ng", beats[0].to_svg),
    ("jinja2", protoserve.load("ecg").to_html),
    ("", lambda: protoserve.Client),
    ("", lambda: protoserve.ecg.score("holter.csv", fs=360)),
    ("", lambda: beats.relabel("marks.csv")),
]:
    try:
        call()
    except protoserve.ProtoserveError as error:
        assert f"pip install {package}" in str(error), error
    else:
        sys.exit(f"{call} needed no package")
print("All well.")
