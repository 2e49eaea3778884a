"""Holding the JavaScript package to Python's answers."""

import warnings

import pytest
from browser import in_node

import protoserve


def assert_alike(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_alike(found[key], expected[key])
    else:
        assert found == pytest.approx(expected, abs=1e-3)


def assert_same_in_node(npm_app, bundle, inputs, **options):
    model = protoserve.load(bundle)
    with warnings.catch_warnings(action="ignore", category=protoserve.InputWarning):  # of gaps
        expected = model.explain(inputs, **options).to_dicts()
    for found, row in zip(in_node(npm_app, bundle, inputs, **options), expected, strict=True):
        for piece in (*found["evidence"], *row["evidence"]):
            # Rounding orders prototypes that are equally near, and the sentence may name either.
            piece["prototypes"] = [near["similarity"] for near in piece["prototypes"]]
        supports = [[piece["support"] for piece in one["evidence"]] for one in (found, row)]
        assert_alike(*supports)
        for one in (found, row):  # it also orders the pieces of a word that is repeated
            one["evidence"].sort(key=lambda piece: piece["head"])
        assert (
            found.pop("sentence").partition(", like")[0]
            == row.pop("sentence").partition(", like")[0]
        )
        assert_alike(found, row)
