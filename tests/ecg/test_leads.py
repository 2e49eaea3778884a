import numpy as np
import pytest
from hearts import FS, scored
from support import assert_adds_up, cli, shared_beats

import protoserve
from protoserve.ecg import Stream
from protoserve.ecg.scored import join
from protoserve.errors import InputError, UsageError
from protoserve.signals.formats import open_recording


@pytest.fixture(scope="module")
def both(data):
    leads = (open_recording(data / "mitdb" / "119", lead=lead) for lead in "12")
    return np.column_stack([lead.whole()[: 180 * FS] for lead in leads])


def test_both_leads_of_a_file_give_evidence_and_the_sum_stays_exact(data, ecg):
    beats = scored(data / "mitdb" / "119", None)
    assert (beats.summary["lead"], beats.summary["leads"]) == ("MLII", ["MLII", "V1"])
    rows = beats[:40].to_dicts(inputs=True)
    for row, again in zip(
        rows, ecg.explain([row["input"] for row in rows]).to_dicts(), strict=True
    ):
        assert_adds_up(row)
        assert {piece["lead"] for piece in row["evidence"]} == {"MLII", "V1"}
        assert again["logits"] == pytest.approx(row["logits"], abs=1e-4)
    assert (
        beats[:40].to_arrow().to_pylist()[0]["evidence"][0]["lead"]
        == rows[0]["evidence"][0]["lead"]
    )


def test_lead_repeats_and_one_lead_is_that_lead_alone(data):
    header = data / "mitdb" / "119"
    assert (
        "leads V1 and MLII,"
        in cli("score", header, "--lead", "V1", "--lead", "1", "--top", "0").stderr
    )
    assert scored(header, None, lead=["V1"]).summary["leads"] == ["V1"]
    with pytest.raises(UsageError, match="at most two"):
        scored(header, None, lead=[1, 2, 3])


SPOILERS = {
    "gap": lambda x: x * np.nan,
    "noise": lambda x: np.random.default_rng(0).normal(0, 2, len(x)),
    "silence": lambda x: np.median(x) + np.random.default_rng(0).normal(0, 0.005, len(x)),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("lead", [0, 1])
def test_where_one_lead_is_unreadable_the_other_carries_on(both, lead, spoiler):
    spoiled, clean = both.copy(), scored(both)
    spoiled[40 * FS : 120 * FS, lead] = SPOILERS[spoiler](both[40 * FS : 120 * FS, lead])
    beats = scored(spoiled)
    found, nearest = shared_beats(clean.times, beats.times, 0.1)
    assert (found.all(), len(beats), beats.unreadable) == (True, len(clean), [])
    assert np.mean(beats.labels[nearest] == clean.labels) > 0.98
    rows = beats[(beats.times > 43) & (beats.times < 118)].to_dicts()
    assert {piece["lead"] for row in rows for piece in row["evidence"]} == {"21"[lead]}


def test_a_flat_lead_hides_no_fibrillation_in_the_other(eventful):
    beats = scored(np.column_stack([np.zeros(len(eventful)), eventful]))
    assert {"VT", "VF"} <= {episode.label for episode in beats.episodes}
    assert np.isfinite(beats.logits).all()


def test_of_many_leads_the_clear_ones_are_chosen_whatever_their_names(both, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, len(both))
    columns = np.column_stack([both[:, 0] / 20 + noise, noise * 0, both[:, 0], both[:, 1]])
    np.savetxt(tmp_path / "x.csv", columns, "%.3f", ",", header="II,III,V2,V5", comments="")
    assert scored(tmp_path / "x.csv").summary["leads"] == ["V2", "V5"]


def test_a_stream_takes_two_leads_in_any_chunks(both):
    spoiled = both.copy()
    spoiled[20 * FS : 70 * FS, 0] = np.nan
    stream = Stream(FS, lead=["1", "2"])
    pieces = [
        stream.push(chunk) for chunk in np.split(spoiled, [0, 1, 2, *range(500, 60_000, 777)])
    ]
    streamed, whole = join([*pieces, stream.close()]), scored(spoiled)
    assert streamed.samples.tolist() == whole.samples.tolist()
    assert streamed.logits == pytest.approx(whole.logits, abs=2e-3)
    assert stream.episodes == whole.episodes
    with pytest.raises(InputError, match="both leads"):
        Stream(FS, lead=["II", "V5"]).push(both[:, 0])


def test_pairs_that_arrive_one_at_a_time_are_two_leads(record):
    signal = np.stack([record("119", 12), record("101", 12)], axis=1)
    stream = protoserve.ecg.Stream(360)
    found = [beat.sample for pair in signal for beat in stream.push(pair[None])]
    last = stream.close()
    assert last.summary["leads"] == ["1", "2"]
    assert [*found, *last.samples] == protoserve.ecg.score(signal, 360).samples.tolist()
    single = protoserve.ecg.Stream(360)
    single.push([0.0])
    with pytest.raises(protoserve.InputError, match="shape"):
        single.push([[0.0, 1.0]])
