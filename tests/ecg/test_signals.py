import numpy as np
import pytest
from scipy.signal import resample
from support import assert_adds_up, shared_beats

import protoserve
from protoserve.ecg import score
from protoserve.ecg.annotations import read_annotations
from protoserve.errors import InputError, InputWarning

FS, RECORDS, SECONDS = 360, ("106", "119", "209", "220", "223"), 1800
RNG = np.random.default_rng


def f1_scores(data, record, change):
    """S and V F1 over the records, after `change(signal)` gives a new signal and its rate."""
    counts = np.zeros((2, 2))
    for name in RECORDS:
        beats = score(*change(record(name, SECONDS)))
        reference = read_annotations(data / "mitdb" / f"{name}.atr")
        inside = reference.samples < SECONDS * FS
        found, nearest = shared_beats(reference.samples[inside] / FS, beats.times, 0.15)
        for row, label in enumerate("SV"):
            true = reference.labels[inside] == row + 1
            hits = true & found & (beats.labels[nearest] == label)
            counts[row] += 2 * hits.sum(), true.sum() + (beats.labels == label).sum()
    return counts[:, 0] / counts[:, 1]


@pytest.fixture(scope="module")
def baseline(data, record):
    return f1_scores(data, record, lambda x: (x, FS))


def at_rate(fs):
    return lambda x: (resample(x, round(len(x) * fs / FS)), fs)


def with_sine(hz, millivolts):
    return lambda x: (x + millivolts * np.sin(2 * np.pi * hz * np.arange(len(x)) / FS), FS)


CHANGES = {
    **{f"{fs} Hz": at_rate(fs) for fs in (100, 128, 130, 250, 513.625, 2000)},
    "volts": lambda x: (x / 1000, FS),
    "microvolts": lambda x: (x * 1000, FS),
    "raw counts": lambda x: ((x * 200 + 2**23).round().astype(np.int32), FS),
    "upside down": lambda x: (-x, FS),
    "50 Hz hum": with_sine(50, 0.5),
    "60 Hz hum": with_sine(60, 0.5),
    "wander": with_sine(0.3, 1.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_f1_stays_within_a_point(data, record, baseline, change):
    assert baseline.min() > 0.75
    assert f1_scores(data, record, CHANGES[change]) == pytest.approx(baseline, abs=0.01)


def test_every_beat_adds_up_and_points_into_the_recording(record):
    signal = record("223", 300)
    rows = score(resample(signal, 300_000), 1000).to_dicts()
    for row in rows:
        assert_adds_up(row)
        for piece in row["evidence"]:
            assert ("rhythm" in piece) == any("rhythm" in span["name"] for span in piece["spans"])
            for span in piece["spans"]:
                assert 0 <= span["start"] <= span["end"] <= 300_000
                if span["name"] == "QRS":
                    assert span["start"] - 140 < row["sample"] < span["end"] + 140
    assert {
        span["name"] for row in rows for piece in row["evidence"] for span in piece["spans"]
    } >= {"QRS", "rhythm"}


def test_a_cut_beat_explains_as_it_did_in_its_recording(record, ecg):
    rows = score(record("119", 30), FS).to_dicts(inputs=True)
    again = ecg.explain([row["input"] for row in rows]).to_dicts()
    for row, other in zip(rows, again, strict=True):
        assert other["logits"] == pytest.approx(row["logits"], abs=1e-4)
        assert other["evidence"][0]["spans"] == row["evidence"][0]["spans"]


def test_ten_seconds_are_enough(record):
    short, long = score(record("119", 10), FS), score(record("119", 60), FS)
    assert "V" in short.labels
    assert short.labels[:-1].tolist() == long.labels[: len(short) - 1].tolist()


def test_a_beat_that_an_end_cuts_is_not_called_ectopic(record):
    signal = record("101", 40)
    labels = [score(signal[cut : 7200 + cut], FS).labels[[0, -1]] for cut in range(0, 330, 6)]
    assert np.mean(np.array(labels) == "N") > 0.97


SPOILERS = {
    "gap": (lambda x: x * np.nan, "missing"),
    "flat line": (lambda x: x * 0, "flat"),
    "saturation": (lambda x: x * 0 + 10, "flat"),
    "rail to rail": (lambda x: 8 * np.sign(RNG(0).normal(size=len(x) // 20).repeat(20)), "noise"),
    "loud noise": (lambda x: x + RNG(0).normal(0, 5, len(x)), "noise"),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize(("start", "end"), [(0, 20), (50, 52), (40, 100), (110, 120)])
@pytest.mark.parametrize("name", ["101", "119"])
def test_a_bad_stretch_costs_only_itself_and_two_seconds(record, name, spoiler, start, end):
    signal, (spoil, reason) = record(name, 120), SPOILERS[spoiler]
    clean = score(signal, FS)
    signal[start * FS : end * FS] = spoil(signal[start * FS : end * FS])
    beats = protoserve.ecg.scored.join(list(protoserve.ecg.score_blocks(signal, FS)))
    far = (clean.times < start - 2) | (clean.times > end + 2)
    found, nearest = shared_beats(clean.times[far], beats.times, 0.02)
    assert found.all()
    assert np.mean(beats.labels[nearest] == clean.labels[far]) > 0.97
    assert not ((beats.times > start + 0.2) & (beats.times < end - 0.2)).any()
    (span,) = beats.unreadable
    assert span.reason == reason
    assert start - 2 <= span.start / FS <= start + 1
    assert end - 0.5 <= span.end / FS <= end + 2
    assert beats.summary["pauses"] == []
    assert beats.elements.intervals.max() < 1.7


@pytest.mark.parametrize(
    ("signal", "why"),
    [
        (RNG(0).normal(size=600 * FS), "noise"),
        (np.ones(60 * FS), "flat"),
        (np.full(60 * FS, np.nan), "missing"),
        (np.full(60 * FS, np.inf), "missing"),
        ([], "no samples"),
        ([0.3], "heartbeat"),
    ],
)
def test_what_is_not_an_ecg_gives_no_beats_and_says_why(signal, why):
    with pytest.warns(InputWarning, match=why):
        assert len(score(signal, FS)) == 0


def test_a_random_walk_is_all_but_wholly_unreadable():
    with pytest.warns(InputWarning, match="unreadable|noise"):
        summary = score(RNG(1).normal(size=600 * FS).cumsum(), FS).summary
    assert (summary["beats"], summary["verdict"]) == (0, "unreadable")
    assert summary["analysable_s"] < 12


@pytest.mark.parametrize("skipped", [2, 5, 12])
def test_a_true_pause_stays_a_pause(record, skipped):
    signal = record("101", 120)
    peaks = score(signal, FS).samples
    start, end = peaks[60] + 180, peaks[61 + skipped] - 100
    signal[start:end] = np.linspace(signal[start], signal[end], end - start) + RNG(0).normal(
        0, 0.01, end - start
    )
    summary = score(signal, FS).summary
    assert summary["unreadable"] == []
    assert [pause["duration_s"] for pause in summary["pauses"]] == [
        pytest.approx((peaks[61 + skipped] - peaks[60]) / FS, abs=0.02)
    ]


def test_a_lone_missing_sample_costs_nothing(record):
    signal = record("101", 60)
    count = len(score(signal, FS))
    signal[::997] = np.nan
    beats = score(signal, FS)
    assert (len(beats), beats.unreadable) == (count, [])


def test_a_long_gap_is_not_blamed_on_the_lead(record):
    signal = record("101", 120)
    signal[20 * FS : 100 * FS] = np.nan
    with pytest.warns(InputWarning, match="Most of that is gaps"):
        score(signal, FS)


@pytest.mark.parametrize("fs", [125, 1000])
def test_a_wrong_rate_draws_a_warning(record, fs):
    with pytest.warns(InputWarning, match="--fs"):
        score(record("101", 120) if fs < FS else record("209", 120), fs)


def test_own_beat_positions_replace_the_detector(record):
    signal = record("119", 60)
    found = score(signal, FS)
    given = score(signal, FS, beats=found.samples[:-5] + 3)
    assert given.samples.tolist() == (found.samples[:-5] + 3).tolist()
    assert np.mean(given.labels == found.labels[:-5]) > 0.95
    for wrong in ([1.5], [-1], [10**6]):
        with pytest.raises(InputError, match="beat positions"):
            score(signal, FS, beats=wrong)


def test_a_lead_may_be_a_number_and_a_model_a_name(data, ecg):
    beats = score(data / "mitdb" / "101", lead=2, model="ecg")
    assert beats.summary["lead"] == "V1"
    assert beats.bundle.manifest.version == ecg.version
