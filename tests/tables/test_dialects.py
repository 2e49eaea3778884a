import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import examples

from protoserve.ecg.choice import piped_leads
from protoserve.errors import InputError, InputWarning
from protoserve.signals.formats import open_recording
from protoserve.tables.columns import Cells
from protoserve.tables.files import Columns, read_rows

ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
ENDINGS = st.sampled_from(["\n", "\r\n", "\r"])
QUOTING = st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])


def written(rows, separator, ending, quoting, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    return text.getvalue().encode(encoding)


def labelled(path, **columns):
    return read_rows(path, Cells(1), Columns(**columns), labelled=True)


@settings(max_examples=examples(100))
@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    ENDINGS,
    QUOTING,
    ENCODINGS,
    st.booleans(),
    st.integers(0, 99),
)
def test_a_signal_reads_back_from_a_file_and_a_pipe_in_any_dialect(
    tmp_path_factory, separator, decimal, ending, quoting, encoding, counted, seed
):
    values = np.random.default_rng(seed).normal(size=700).round(3)
    rows = [[str(i)] * counted + [str(v).replace(".", decimal)] for i, v in enumerate(values)]
    content = written(
        [["index"] * counted + ["ECG (µV)"], *rows], separator, ending, quoting, encoding
    )
    (path := tmp_path_factory.mktemp("dialect") / "a.csv").write_bytes(content)
    assert open_recording(path, 360).whole().tolist() == values.tolist()
    piped = piped_leads(io.BufferedReader(io.BytesIO(content)), 360, None, 2, None)
    assert piped.each[0].whole().tolist() == values.tolist()


def test_a_pipe_of_whole_numbers_with_an_index_has_no_decimal_comma():
    content = "".join(f"{i},{500 + i % 7}\n" for i in range(900)).encode()
    piped = piped_leads(io.BufferedReader(io.BytesIO(content)), 360, None, 2, None)
    assert piped.each[0].whole()[:3].tolist() == [500, 501, 502]


WORDS = st.lists(st.sampled_from(["café", "a,b", "so;", '"quoted"', "x|y", "1,5", "it's", "\t"]))


@settings(max_examples=examples(100))
@given(
    st.sampled_from(",;\t|"), ENDINGS, QUOTING, ENCODINGS, st.lists(WORDS, min_size=1, max_size=6)
)
def test_texts_read_back_in_any_dialect(
    tmp_path_factory, separator, ending, quoting, encoding, each
):
    rows = [[" ".join(["Très", *words, "bien"]), "good"] for words in each]
    path = tmp_path_factory.mktemp("dialect") / "a.csv"
    path.write_bytes(written([["text", "label"], *rows], separator, ending, quoting, encoding))
    assert labelled(path).inputs == [text for text, _ in rows]


def test_another_encoding_is_warned_of_and_can_be_named(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("text,label\nОтличный отель,да\n".encode("cp1251"))
    with pytest.warns(InputWarning, match="--encoding"):
        labelled(path)
    assert labelled(path, encoding="cp1251").inputs == ["Отличный отель"]


def test_labels_are_merged_left_out_or_refused_with_their_rows(tmp_path):
    labels = ["Positive", "Positive", "positive ", "#N/A", "NaN", "bad"]
    pd.DataFrame({"text": list("abcdef"), "label": labels}).to_csv(path := tmp_path / "a.csv")
    with pytest.warns(InputWarning) as notes:
        assert labelled(path).labels == ["Positive"] * 3 + ["bad"]
    assert [str(note.message).split("line ")[1][0] for note in notes] == ["4", "5", "6"]
    with pytest.raises(InputError, match=r"row 2.*list"):
        labelled(pd.DataFrame({"text": ["a", "b"], "label": ["x", ["x", "y"]]}))


def test_texts_come_from_excel(tmp_path):
    pd.DataFrame({"text": ["fine", "no"], "label": [1, 0]}).to_excel(tmp_path / "a.xlsx")
    rows = labelled(tmp_path / "a.xlsx")
    assert (rows.inputs, rows.labels) == (["fine", "no"], ["1", "0"])
