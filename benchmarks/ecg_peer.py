"""openecg on the scorecard's rows that it covers, counted by the scorecard's own code.

python benchmarks/ecg_peer.py --data DATA --openecg PYTHON_WITH_OPENECG
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from published import Subject, publish
from scorecard.card import Card, fill
from scorecard.peer import Peer
from scorecard.rows import ROWS
from scorecard.trials import trials

# It reads one lead, has no S class, and was trained on DS1 and `ludb`.
COVERED = {
    "svdb, one lead": ["V F1"],
    "DS2, one lead": ["V F1", "beat Se", "beat +P", "AF time, Se", "AF time, +P"],
    "DS2, second lead": ["V F1"],
    "noise, 6 dB": ["V F1"],
    "cinc2017": ["healthy recordings with a V", "F1 of AF"],
    "patch": ["F1 of AF or flutter", "F1 of AV block"],
    "pure noise": ["beats an hour"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--openecg", required=True)
    options = parser.parse_args()
    peer = Peer(options.openecg)
    version = peer.read(np.zeros(5000), 500)["version"]
    peer.close()

    chosen = [one for one in trials(options.data, "reporting") if one.set in COVERED]
    card = Card.of(fill(chosen, partial(Peer, options.openecg)), version, "reporting", "")
    names = {f"{source}: {name}" for source, own in COVERED.items() for name in own}
    figures = {row.name: row.value(card) for row in ROWS if row.name in names and row.records(card)}
    for name, value in figures.items():
        print(f"{name}: {value:.4f}")
    publish("ecg-peer", [Subject(peer="openecg", version=version)], figures)
