"""Whether the words that a model names are its reason, beside other ways to name them.

Three words are cut out of the text itself, and the model reads what is left.
"""

import time

import numpy as np

import protoserve
from protoserve.results.word_pieces import words_of

_WORDS, _MOST_TEXTS, _MOST_FOR_SHAP = 3, 200, 30


def _without(text: str, bounds: np.ndarray, words: np.ndarray) -> str:
    for start, end in bounds[np.sort(words)[::-1]]:
        text = f"{text[:start]} {text[end:]}"
    return text if text.strip() else "."


def _chances(model: protoserve.Model, texts: list[str]) -> np.ndarray:
    return model.explain([text if text.strip() else "." for text in texts]).probabilities


def _by_shap(model: protoserve.Model, text: str, bounds: np.ndarray, label: int) -> np.ndarray:
    """SHAP's default explainer for texts, over the same words."""
    import shap

    def tokens(given: str, return_offsets_mapping: bool = True) -> dict[str, list]:
        own = [[0, len(given)]] if given else []  # SHAP asks about its mask, which is a space
        if given.strip():
            own = model.network.cut([given]).apart().word_bounds[0].tolist()
        return {"input_ids": [given[a:b] for a, b in own], "offset_mapping": list(map(tuple, own))}

    masker = shap.maskers.Text(tokens, mask_token=" ", collapse_mask_token=True)
    explainer = shap.Explainer(lambda many: _chances(model, list(map(str, many))), masker)
    return explainer([text], silent=True).values[0][: len(bounds), label]


def deletion(model: protoserve.Model, texts: list[str], with_shap: bool) -> dict[str, float]:
    rng, falls, seconds = np.random.default_rng(0), {}, {}

    def record(method: str, scores: np.ndarray) -> None:
        shortened = _without(text, bounds, np.argsort(-scores)[:_WORDS])
        falls.setdefault(method, []).append(before - _chances(model, [shortened])[0, label])

    for number, text in enumerate(rng.permutation(texts)[:_MOST_TEXTS].tolist()):
        began = time.process_time()
        results = model.explain([text])
        seconds.setdefault("ours", []).append(time.process_time() - began)
        label, rival = np.argsort(-results.logits[0])[:2]
        before, apart = results.probabilities[0, label], results.elements.apart()
        bounds, each = apart.word_bounds[0], words_of(model.network.run(apart.each), apart)
        record("our words", each.contributions[:, label] - each.contributions[:, rival])
        record("random words", rng.random(len(bounds)))
        occluded = [_without(text, bounds, np.array([word])) for word in range(len(bounds))]
        record("occlusion's words", -_chances(model, occluded)[:, label])
        if with_shap and number < _MOST_FOR_SHAP:
            began = time.process_time()
            values = _by_shap(model, text, bounds, label)
            seconds.setdefault("SHAP", []).append(time.process_time() - began)
            record("SHAP's words", values)
    if with_shap:
        falls["our words, on SHAP's texts"] = falls["our words"][:_MOST_FOR_SHAP]
    figures = {f"deleting {method}": np.mean(values) for method, values in falls.items()}
    return figures | {f"seconds a text, {name}": np.median(one) for name, one in seconds.items()}
