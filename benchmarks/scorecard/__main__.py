"""Score an ECG bundle, and set it beside the shipped one. It exits with 1 if a row is worse."""

import argparse
import sys
from pathlib import Path

from published import of_recipe, of_shipped_bundle, publish

import protoserve
from protoserve.errors import ProtoserveError, UsageError
from scorecard.card import KEPT, SHIPPED, Card, Sheets, fill
from scorecard.comparing import Comparison, compare
from scorecard.errors_page import errors_page, shown
from scorecard.figures import Row
from scorecard.rows import ROWS, TRAINED_ROWS
from scorecard.trials import trials

_TRAINED = KEPT / "shipped-trained.json"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scorecard", description=__doc__)
    parser.add_argument("bundle", nargs="?", default="ecg")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--against", help="another bundle, or a card.json, to compare with")
    parser.add_argument(
        "--part",
        choices=["validation", "reporting"],
        default="reporting",
        help="choose settings with validation, which reads nothing that is kept for reporting",
    )
    parser.add_argument("--only", action="append", help="the sets whose names begin so")
    parser.add_argument("--slow", action="store_true", help="the rows that need a training")
    parser.add_argument("--publish", action="store_true", help="keep it as the shipped bundle's")
    parser.add_argument("--work", type=Path, default=Path("runs/scorecard"))
    parser.add_argument("--out", type=Path, default=Path("out/scorecard"))
    options = parser.parse_args()
    if options.publish and (options.bundle != "ecg" or options.only or options.part != "reporting"):
        parser.error("only the shipped bundle's whole card, on the reporting part, is published")
    if options.slow and (options.only or options.part != "reporting"):
        parser.error("--slow takes neither --only nor --part")
    return options


def _scored(bundle: str, options: argparse.Namespace) -> tuple[Card, Sheets]:
    model = protoserve.load(bundle, device="cpu")
    if model.manifest.ecg is None:
        raise UsageError(f"{bundle} is no ECG bundle. Give one that `protoserve.ecg.score` takes.")
    if options.slow:
        from scorecard import trained  # it imports torch

        where = options.data, options.work, bundle
        sheets = trained.cross_validated(*where) | trained.tuned(*where)
    else:
        wanted = tuple(options.only or [""])
        every = trials(options.data, options.part)
        if not (chosen := [one for one in every if one.set.startswith(wanted)]):
            raise UsageError("--only: no set begins so. A row's name begins with its set.")
        sheets = fill(chosen, bundle)
    command = "make scorecard" + "-slow" * options.slow
    return Card.of(sheets, model.version, options.part, command), sheets


def _baseline(card: Card, options: argparse.Namespace) -> Card:
    """The shipped bundle's kept card, where that is of the same records."""
    kept = _TRAINED if options.slow else SHIPPED
    if options.against and options.against.endswith(".json"):
        return Card.read(Path(options.against))
    if not options.against and options.part == "reporting" and kept.exists():
        return Card.read(kept)
    other = options.against or "ecg"
    return card if other == options.bundle else _scored(other, options)[0]


def _print(rows: list[Row], card: Card, baseline: Card, comparisons: list[Comparison]) -> None:
    by_name, width = {one.row.name: one for one in comparisons}, max(len(row.name) for row in rows)
    print(f"{'Row':{width}} {baseline.bundle:>12} {card.bundle:>12}")
    for row in (row for row in rows if row.records(card)):
        one = by_name.get(row.name)
        before, verdict = (shown(one.before), f"{one.verdict} {one.why}") if one else ("–", "")
        print(f"{row.name:{width}} {before:>12} {shown(row.value(card)):>12}  {verdict}".rstrip())
    verdicts = [one.verdict for one in comparisons]
    print(", ".join(f"{verdicts.count(name)} {name}" for name in ("better", "level", "worse")))


def _publish(card: Card, rows: list[Row], slow: bool) -> None:
    card.write(_TRAINED if slow else SHIPPED)
    subjects = [of_shipped_bundle(), *map(of_recipe, ("ecg-window", "ecg") if slow else ())]
    figures = {row.name: row.value(card) for row in rows if row.records(card)}
    publish("ecg-trained" if slow else "ecg", subjects, figures, card.command)


def main() -> None:
    options = _options()
    rows = TRAINED_ROWS if options.slow else ROWS
    card, sheets = _scored(options.bundle, options)
    card.write(options.out / "card.json")
    baseline = _baseline(card, options)
    comparisons = compare(rows, baseline, card)
    _print(rows, card, baseline, comparisons)
    page = options.out / "errors.html"
    page.write_text(errors_page(rows, card, sheets, comparisons), encoding="utf-8")
    print(f"The worst strips of each row: {page}")
    if options.publish:
        _publish(card, rows, options.slow)
    sys.exit(any(one.verdict == "worse" for one in comparisons))


if __name__ == "__main__":
    try:
        main()
    except ProtoserveError as error:
        sys.exit(str(error))
