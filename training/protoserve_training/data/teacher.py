"""Labels from a Hugging Face classifier, for texts that have none."""

from collections.abc import Sequence

import numpy as np
import torch

from protoserve._core.arrays import Array
from protoserve.errors import UsageError
from protoserve.kinds import batches_by_length
from protoserve_training.models.encoder import pretrained

_TOKENS_AT_ONCE, _MOST_TOKENS = 2048, 512
_FEWEST_WORDS = 6  # of a text that is worth cutting


class Teacher:
    def __init__(self, name: str) -> None:
        config = pretrained("AutoConfig", name)
        classifies = any("SequenceClassification" in one for one in config.architectures or [])
        if not classifies or config.num_labels < 2:
            raise UsageError(f"{name} is no classifier of texts. Give --teacher one that is.")
        self.tagged = config.problem_type == "multi_label_classification"
        self.labels = [str(config.id2label[i]) for i in range(config.num_labels)]
        self._tokenizer = pretrained("AutoTokenizer", name)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = pretrained("AutoModelForSequenceClassification", name).eval().to(self._device)

    @torch.no_grad()
    def probabilities(self, texts: Sequence[str]) -> Array:
        """(text, label). It reads only as much of a long text as it can."""
        most = min(self._tokenizer.model_max_length, _MOST_TOKENS)
        tokens = self._tokenizer(list(texts), truncation=True, max_length=most)["input_ids"]
        logits = torch.zeros(len(texts), len(self.labels))
        for rows in batches_by_length(np.array(list(map(len, tokens))), _TOKENS_AT_ONCE):
            batch = self._tokenizer.pad(
                {"input_ids": [tokens[i] for i in rows]}, return_tensors="pt"
            )
            logits[rows] = self._model(**batch.to(self._device)).logits.float().cpu()
        return (logits.sigmoid() if self.tagged else logits.softmax(dim=1)).numpy()


def excerpts(texts: Sequence[str]) -> list[str]:
    """A part of each text. The teacher's answers to parts show which words it goes by."""
    rng, parts = np.random.default_rng(0), []
    for words in (text.split() for text in texts):
        if len(words) >= _FEWEST_WORDS:
            count = int(rng.integers(2, len(words) * 2 // 3))
            start = int(rng.integers(len(words) - count + 1))
            parts.append(" ".join(words[start : start + count]))
    return [part for part in parts if any(map(str.isalnum, part))]
