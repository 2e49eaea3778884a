"""The manual's figures are those of the results, and those are of today's models."""

import sys
from dataclasses import replace

import published
import pytest
import tables
from published import Result, all_results, of_recipe, of_shipped_bundle, this_command
from scorecard.card import SHIPPED, Card
from scorecard.rows import ROWS

from protoserve_training import recipe
from protoserve_training.families import words


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_tables_are_made_from_the_results(page):
    assert page.read_text() == tables.filled(page.read_text()), "run `make results`"


def test_the_ecg_figures_are_those_of_the_kept_card():
    card = Card.read(SHIPPED)
    expected = {row.name: row.value(card) for row in ROWS}
    assert all_results()["ecg"].figures == pytest.approx(expected, rel=1e-5)


@pytest.mark.release
def test_no_result_is_of_a_model_or_recipe_that_has_changed():
    results = all_results().values()
    assert all(result.subjects for result in results)
    assert [result.command for result in results if result.is_stale()] == [], "run these again"


@pytest.mark.parametrize("change", ["setting", "revision", "bundle"])
def test_a_result_goes_stale_when_its_subject_changes(monkeypatch, tmp_path, change):
    result = Result(command="", subjects=[of_recipe("text"), of_shipped_bundle()], figures=0)
    assert not result.is_stale()
    if change == "setting":
        settings = (recipe._BUILT_IN / "text.toml").read_text()
        (tmp_path / "text.toml").write_text(settings.replace("[training]", "[training]\nseed = 7"))
        monkeypatch.setattr(recipe, "_BUILT_IN", tmp_path)
    elif change == "revision":
        monkeypatch.setattr(words, "FAMILY", replace(words.FAMILY, revision=0))
    else:
        monkeypatch.setattr(published, "of_shipped_bundle", lambda: published.Subject(version="0"))
    assert result.is_stale()


def test_a_command_is_kept_without_the_machines_paths(monkeypatch):
    words = "/a/b/text.py one two --data /c --work=/d --seeds 0 1"
    monkeypatch.setattr(sys, "argv", words.split())
    assert this_command(without=["two"]) == "python benchmarks/text.py one --data DATA --seeds 0 1"
