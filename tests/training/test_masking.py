import generated
import pytest
from support import FIXTURES, assert_one_line_error, cli

import protoserve
from protoserve_export import edit, export
from protoserve_training import train
from protoserve_training.data.masking import Masker


@pytest.mark.parametrize(
    "detail",
    [
        "zelda.o'quux+inn@mail.example.co.uk",
        "zelda (at) example (dot) com",
        "+44 (0)20 7946 0958",
        "(415) 555-0134",
        "415.555.0134",
        "555-0134",
        "06.12.34.56.78",
        "０９０-１２３４-５６７８",
        "4111 1111 1111 1111",
        "DE89 3704 0044 0532 0130 00",
        "GB29NWBK60161331926819",
        "12345678",
        "zelda.quux @ example.com",
        "zelda[AT]example.com",
        "zelda at example dot com",
        "zelda＠ｅｘａｍｐｌｅ．ｃｏｍ",
        "202–555–0143",
        "202−555−0143",
        "202_555_0143",
        "202\u200b555\u200b0143",
        "4111\r\n1111\r\n1111\r\n1111",
        "4111,1111,1111,1111",
    ],
)
def test_a_detail_is_masked_whole(detail):
    mask = "[email]" if "zelda" in detail else "[number]"
    assert Masker().mask(f"Try {detail}, please.") == f"Try {mask}, please."


@pytest.mark.parametrize(
    "text",
    ["0x80070005", "KB5034441", "$1000000", "1 000 000 €", "2 @ 3.50", "look at example.com"],
)
def test_codes_and_amounts_stay(text):
    assert Masker().mask(f"It was {text} again") == f"It was {text} again"


def test_dates_prices_and_handles_stay():
    text = "On 2024-03-01 10:30, 12/03/2024 and 2019-2020 @user paid $1,250,000 or 12345.67."
    assert Masker().mask(text) == text


@pytest.fixture(scope="module")
def rows():
    texts, labels = zip(*generated.texts(), strict=True)
    return [f"{text} mail zelda@quux.example or 415-555-0134" for text in texts], labels


def holds_details(bundle):
    content = b"".join(path.read_bytes() for path in bundle.glob("*.json"))
    return any(detail in content for detail in (b"zelda", b"quux", b'"555"', b"555-0134"))


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.release
def test_no_detail_reaches_a_bundle_unless_it_is_asked_for(rows, tmp_path, keep):
    overrides = {"training.epochs": 1, "data.keep_contact_details": keep}
    train("text-sesm", rows, tmp_path / "run", overrides=overrides)
    export(tmp_path / "run", tmp_path / "bundle")
    assert holds_details(tmp_path / "bundle") == holds_details(tmp_path / "run") == keep
    said = "160 e-mail addresses and 160 phone or account numbers"
    assert (said in protoserve.load(tmp_path / "bundle").bundle.card) != keep


@pytest.mark.release
def test_an_added_example_is_masked_and_export_leaves_the_edit_alone(tmp_path):
    stored = FIXTURES.parent / "v2/phrases"
    (tmp_path / "a.csv").write_text("text,label\nrude reply from zelda@quux.example,bad\n")
    out = tmp_path / "edited"
    for _ in range(2):
        report = edit(f"{stored}/bundle", out, add=tmp_path / "a.csv")
    assert report["masked"] == {"e-mail addresses": 1}
    assert not holds_details(out)
    assert_one_line_error(cli("export", f"{stored}/run", "--out", out), 2, "--overwrite")
    assert protoserve.load(out).version == report["version"]
    export(f"{stored}/run", out, overwrite=True)
    assert protoserve.load(out).version != report["version"]
