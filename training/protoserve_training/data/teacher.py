"""Labels from a Hugging Face classifier, for texts that have none."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.errors import InputWarning, UsageError
from protoserve.kinds import batches_by_length
from protoserve_training.models.encoder import pretrained

_TOKENS_AT_ONCE, _MOST_TOKENS = 2048, 8192
_FEWEST_WORDS = 6  # of a text that is worth cutting


def _most_tokens(model: Any, tokenizer: Any) -> int:
    """That it reads at once. RoBERTa's positions begin after its padding's."""
    positions = getattr(model.config, "max_position_embeddings", None) or 0
    embeddings = getattr(model.base_model, "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    positions -= 0 if padding is None else padding + 1
    return int(min(tokenizer.model_max_length, positions if positions > 0 else _MOST_TOKENS))


class Teacher:
    def __init__(self, name: str) -> None:
        config = pretrained("AutoConfig", name)
        classifies = any("SequenceClassification" in one for one in config.architectures or [])
        if config.problem_type == "regression":
            raise UsageError(f"{name} gives scores, and no classes. Give --teacher a classifier.")
        names = [str(config.id2label[i]) for i in range(config.num_labels)]
        self.labels = list(dict.fromkeys(names))
        if not classifies or len(self.labels) < 2:
            raise UsageError(f"{name} is no classifier of texts. Give --teacher one that is.")
        self.tagged = config.problem_type == "multi_label_classification"
        self._name = name
        self._owners = np.array(self.labels)[:, None] == np.array(names)  # (label, output)
        self._tokenizer = pretrained("AutoTokenizer", name)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = pretrained("AutoModelForSequenceClassification", name).eval().to(self._device)
        self._most = min(_most_tokens(self._model, self._tokenizer), _MOST_TOKENS)
        padding = self._tokenizer.pad_token_id
        self._can_pad = padding is not None and padding == getattr(config, "pad_token_id", None)

    def _logits(self, windows: Sequence[list[int]]) -> Tensor:
        """A model with no token for padding reads one window at a time."""
        logits = torch.zeros(len(windows), self._owners.shape[1])
        lengths = np.array(list(map(len, windows)))
        for rows in batches_by_length(lengths, _TOKENS_AT_ONCE if self._can_pad else 1):
            tokens = [windows[i] for i in rows]
            batch = {"input_ids": torch.tensor(tokens[:1])}
            if self._can_pad:
                batch = self._tokenizer.pad({"input_ids": tokens}, return_tensors="pt")
            on_device = {name: values.to(self._device) for name, values in batch.items()}
            logits[rows] = self._model(**on_device).logits.float().cpu()
        return logits

    @torch.no_grad()
    def probabilities(self, texts: Sequence[str]) -> Array:
        """(text, label). A text that is too long for it gets the mean of its windows' logits."""
        cut = self._tokenizer(
            list(texts), truncation=True, max_length=self._most, return_overflowing_tokens=True
        )
        windows, owners = cut["input_ids"], torch.tensor(cut["overflow_to_sample_mapping"])
        if long := int((owners.bincount() > 1).sum()):
            warnings.warn(
                f"{long:,} text(s) are longer than the {self._most:,} tokens that {self._name} "
                "reads at once. Each was read in parts, and labelled by the mean of its answers.",
                InputWarning,
                stacklevel=1,
            )
        lengths = torch.tensor(list(map(len, windows)), dtype=torch.float32)
        shares = lengths / owners.bincount(lengths)[owners].float()
        weighted = shares[:, None] * self._logits(windows)
        logits = weighted.new_zeros(len(texts), weighted.shape[1]).index_add(0, owners, weighted)
        chances = (logits.sigmoid() if self.tagged else logits.softmax(dim=1)).numpy()
        by_label = chances[:, None] * self._owners  # outputs of one name are one class
        return np.asarray(by_label.max(axis=2) if self.tagged else by_label.sum(axis=2))


def excerpts(texts: Sequence[str]) -> list[str]:
    """A part of each text. The teacher's answers to parts show which words it goes by."""
    rng, parts = np.random.default_rng(0), []
    for words in (text.split() for text in texts):
        if len(words) >= _FEWEST_WORDS:
            count = int(rng.integers(2, len(words) * 2 // 3))
            start = int(rng.integers(len(words) - count + 1))
            parts.append(" ".join(words[start : start + count]))
    return [part for part in parts if any(map(str.isalnum, part))]
