"""The ECG recipe with another seed, and without one fold of the records of VT and VF.

One training thus shows how far the scorecard depends on the seed, and how VT and VF are found in
strangers. The last release's figures for those records are from its own cross-validation.
"""

import argparse
from pathlib import Path

from published import of_recipe, of_shipped_bundle, publish
from scorecard import trained
from scorecard.card import RELEASED_TRAINED, Card, fill
from scorecard.comparing import compare
from scorecard.rows import ROWS, TRAINED_ROWS
from scorecard.trials import trials

import protoserve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/scorecard"))
    options = parser.parse_args()

    bundle, sheets = trained.without_fold(options.data, options.work, 0, {"training.seed": 1})
    sheets |= fill(list(trials(options.data, "reporting")), str(bundle))
    card = Card.of(sheets, protoserve.load(bundle).version, "reporting", "")
    card.write(bundle.with_name("card.json"))
    released = Card.read(RELEASED_TRAINED).only_records_of(card)
    figures = {
        "scorecard": {row.name: row.value(card) for row in ROWS},
        "held out": [
            (one.row.name, one.before, one.after, f"{one.verdict} {one.why}".strip())
            for one in compare(TRAINED_ROWS, released, card)
        ],
    }
    publish("ecg-second-seed", [of_shipped_bundle(), of_recipe("ecg")], figures)


if __name__ == "__main__":
    main()
