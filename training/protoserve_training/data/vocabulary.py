"""Tokenizers, and the word tables that SESM starts from."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor

from protoserve.errors import InputError, UsageError
from protoserve.kinds import Cutter
from protoserve.kinds.text import TextSpec
from protoserve.tables.textfile import open_bytes
from protoserve_training.data.disclosure import disclosure_of
from protoserve_training.data.emoji import emoji_names
from protoserve_training.models.encoder import pretrained
from protoserve_training.recipe import Encoder, Recipe, Stretches

_DEFAULT_LENGTH = 256
_MOST_WORDS = 50_000
_PAD, _UNKNOWN = "[PAD]", "[UNK]"


def _word_splitter() -> Tokenizer:
    """Lower-case words; each CJK character, emoji and punctuation mark stands alone."""
    tokenizer = Tokenizer(models.WordLevel({_UNKNOWN: 0}, _UNKNOWN))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    pieces = Regex(r"[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+|\X")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Split(pieces, "isolated")]
    )
    return tokenizer


def _glove(path: Path, seen: Counter[str]) -> dict[str, list[float]]:
    """Vectors for the words in the data and for the file's first, most frequent, words."""
    vectors: dict[str, list[float]] = {}
    width = 0
    with open_bytes(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", "replace") as file:
        for number, line in enumerate(file, start=1):
            fields = line.rstrip().replace("\t", " ").split(" ")
            if len(fields) < 2 or (number == 1 and len(fields) == 2):  # word2vec's size line
                continue
            width = width or len(fields) - 1
            word = " ".join(fields[:-width]).lower()
            try:
                if not word:
                    raise ValueError
                if word in seen or len(vectors) < _MOST_WORDS // 2:
                    vectors.setdefault(word, [float(field) for field in fields[-width:]])
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected a word and {width} numbers."
                ) from None
    if not vectors:
        raise InputError(f"{path}: no vectors. Each line should hold a word, then numbers.")
    return vectors


def _words(texts: Sequence[str], glove: Path | None, width: int) -> tuple[Tokenizer, Tensor]:
    tokenizer = _word_splitter()
    normalise, split = tokenizer.normalizer.normalize_str, tokenizer.pre_tokenizer.pre_tokenize_str
    seen = Counter(word for text in texts for word, _ in split(normalise(text)))
    vectors = _glove(glove, seen) if glove else {}
    frequent = [word for word, count in seen.most_common(_MOST_WORDS) if count > 1]
    ids = {word: i for i, word in enumerate(dict.fromkeys([_PAD, _UNKNOWN, *frequent, *vectors]))}
    tokenizer.model = models.WordLevel(ids, _UNKNOWN)
    known = torch.tensor(list(vectors.values()))
    table = torch.randn(len(ids), known.shape[1] if vectors else width) * 0.1
    if vectors:
        table[[ids[word] for word in vectors]] = known
    return tokenizer, table


def text_cutter(
    recipe: Recipe, kind: type[TextSpec], texts: Sequence[str], tokens: int | None = None
) -> tuple[Cutter, Tensor | None]:
    """The cutter, and for SESM the word table to start from."""
    settings, length = recipe.model, tokens or recipe.data.max_length or _DEFAULT_LENGTH
    assert not isinstance(settings, Stretches)
    name = settings.encoder if isinstance(settings, Encoder) else settings.embeddings
    if not isinstance(settings, Encoder) and (name is None or Path(name).is_file()):
        disclosure = disclosure_of(recipe, texts)
        shown = list(map(disclosure.shown, texts)) if disclosure else texts
        words, start = _words(shown, Path(name) if name else None, settings.width)
        spec = kind(max_length=length, pad_id=0, neutral_id=1)
        return Cutter(spec.ignoring(recipe.data.ignore), words.to_str()), start
    assert name is not None
    theirs = pretrained("AutoTokenizer", name)
    if not hasattr(theirs, "backend_tokenizer"):
        raise UsageError(f"{name}: its tokenizer has no `tokenizers` form. Choose another model.")
    tokenizer = Tokenizer.from_str(theirs.backend_tokenizer.to_str())
    table = None
    if isinstance(settings, Encoder):
        length = min(length, theirs.model_max_length)
    else:
        tokenizer.post_processor = None  # SESM needs no [CLS] or [SEP]
        table = pretrained("AutoModel", name).get_input_embeddings().weight.detach().float()
        table = table * 0.3 / table.std()
    spec = kind(
        max_length=length,
        pad_id=theirs.pad_token_id or 0,
        neutral_id=theirs.mask_token_id or theirs.unk_token_id or 0,
        pad_left=table is None and theirs.padding_side == "left",
        emoji=emoji_names(tokenizer, theirs.unk_token_id),
    )
    return Cutter(spec.ignoring(recipe.data.ignore), tokenizer.to_str()), table
