import gzip
import json

import pandas as pd
import pytest

from protoserve.errors import InputError
from protoserve.kinds import spec_of
from protoserve.tables.files import Columns, Trained, read_rows

TEXTS, LABELS = ["Fine, thanks", 'a "café"', "NA", "two\nlines"], ["1", "0", "1", "0"]
FRAME = pd.DataFrame({"id": ["007", "b", "c", "d"], "text": TEXTS, "label": [1, 0, 1, 0]})
CSV = FRAME.to_csv(index=False)
FILES = {
    "plain.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "windows.csv": CSV.encode("cp1252"),
    "wide.csv": CSV.encode("utf-16"),
    "semicolons.csv": ("sep=;\n" + FRAME.to_csv(index=False, sep=";")).encode(),
    "titled.csv": ("Export of reviews,,\n\n" + CSV + ",,\n").encode(),
    "floats.csv": FRAME.astype({"label": float}).to_csv(index=False).encode(),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t").encode(),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "rows.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "rows.parquet": FRAME.to_parquet(),
}


def read(tmp_path, name, content, kind="text", labelled=True, **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(tmp_path / name, spec_of(kind).cells, Columns(**columns), labelled=labelled)


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_a_table_gives_the_same_rows(tmp_path, name):
    rows = read(tmp_path, name, FILES[name])
    assert (rows.inputs, rows.labels, rows.ids) == (TEXTS, LABELS, ["007", "b", "c", "d"])


def test_a_stray_quote_in_a_tsv_swallows_no_rows(tmp_path):
    rows = read(tmp_path, "a.tsv", 'label\ttext\n1\t"Nice\n0\tbad\n1\tsaid "hi" twice\n')
    assert rows.inputs == ['"Nice', "bad", 'said "hi" twice']


def test_plain_lines_keep_commas_and_line_numbers(tmp_path):
    rows = read(tmp_path, "a.txt", "one, two\n\ntext\n", labelled=False)
    assert (rows.inputs, rows.ids) == (["one, two", "text"], [0, 2])


def test_columns_can_be_named(tmp_path):
    rows = read(
        tmp_path,
        "a.csv",
        "Titel,Inhalt,Note\nt,gut,1\nu,schlecht,5\n",
        text=["Inhalt"],
        label="note",
    )
    assert (rows.inputs, rows.labels) == (["gut", "schlecht"], ["1", "5"])


@pytest.mark.parametrize(
    ("name", "content", "inputs"),
    [
        (
            "kaggle.csv",
            "1.0e-01,2.0e-01,3,1.000e+00\n4,5,6,0.000e+00\n",
            [[0.1, 0.2, 3], [4, 5, 6]],
        ),
        ("ucr.tsv", "1\t0.5\t0.6\t0.7\n0\t0.1\t0.2\tNaN\n", [[0.5, 0.6, 0.7], [0.1, 0.2]]),
        ("ragged.csv", "1,2,1\n4,5,6,7,0\n4,5,6,8,0\n", [[1, 2], [4, 5, 6, 7]]),
        ("named.csv", "a;b;label\n1,5;2;1\n3;4;0\n", [[1.5, 2], [3, 4]]),
        (
            "two.ts",
            "@classLabel true 0 1\n@data\n1,2:3,4:1\n5,6,7:8,9,1:0\n",
            [[[1, 2], [3, 4]], [[5, 6, 7], [8, 9, 1]]],
        ),
        (
            "lists.jsonl",
            json.dumps({"series": [1, 2], "label": 1}) + '\n{"series": [3], "label": 0}',
            [[1, 2], [3]],
        ),
    ],
)
def test_series_are_read_as_their_archives_write_them(tmp_path, name, content, inputs):
    rows = read(tmp_path, name, content, "series")
    assert (rows.inputs[:2], rows.labels[:2]) == (inputs, ["1", "0"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "5,6,0,1\n7,8,0,0\n"),
        ("a.tsv", "1\t5\t6\t0\n0\t7\t8\t0\n"),
        ("bare.csv", "5,6,0\n7,8,0\n"),
    ],
)
def test_scoring_leaves_out_a_bare_rows_label_if_it_has_one(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    rows = read_rows(
        tmp_path / name,
        spec_of("series").cells,
        Columns(),
        labelled=False,
        trained=Trained("01", 3),
    )
    assert rows.inputs == [[5, 6, 0], [7, 8, 0]]


def test_training_columns_are_a_hint_when_scoring_not_a_demand(tmp_path):
    trained = Trained(columns=Columns(text=["Inhalt"], label="Note"))
    for name, content in [
        ("a.csv", "Titel,Inhalt\nt,gut\n"),
        ("b.csv", "id,text\n1,gut\n"),
        ("c.txt", "gut\n"),
    ]:
        (tmp_path / name).write_text(content)
        assert read_rows(
            tmp_path / name, spec_of("text").cells, Columns(), labelled=False, trained=trained
        ).inputs == ["gut"]


def test_fasta_labels_come_from_the_title_or_the_file(tmp_path):
    rows = read(tmp_path, "kinase.fasta", ">a desc\nMK\nTA*\n>b label=other\nGG\n", "symbols")
    assert (rows.inputs, rows.labels, rows.ids) == (["MKTA", "GG"], ["kinase", "other"], ["a", "b"])


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("text,label\na,1\nb,\n", {}, "line 3: the label is missing"),
        ("text,label\na,1\n", {"label": "mood"}, "no column 'mood'"),
        ("text,mood\na,1\n", {}, "--label-column"),
        ("a,b,label\nx,y,1\n", {}, "--text-column"),
        ("text,label\na,1\nb,c,0\nd,1\n", {}, "line 3 has 3 cells"),
        ('text,label\na,1\n"b,0\nc,1\n', {}, "line 3 has a quote"),
        ("", {}, "no rows"),
    ],
)
def test_a_mistake_is_named_by_its_row_or_column(tmp_path, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.csv", content, **columns)
