"""A Hugging Face encoder, with one vector for a text or for each token."""

import json
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from protoserve.errors import UsageError, first_line
from protoserve_training.recipe import Encoder


def pretrained(kind: str, name: str, **options: Any) -> Any:
    """`kind` is a `transformers` class, such as AutoModel; `name` is a hub name or a folder."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{name}: cannot load it ({first_line(error)}). "
            "Give a Hugging Face model's name, or a folder that holds one."
        ) from None


def encoder_config(name: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(pretrained("AutoConfig", name).to_json_string(False))
    return config


def encoding_half(model: Any) -> Any:
    return model.get_encoder() if model.config.is_encoder_decoder else model


@torch.no_grad()
def _is_causal(transformer: Any) -> bool:
    """Whether its first token sees none of the rest."""
    states = transformer.eval()(input_ids=torch.tensor([[3, 4, 5], [3, 6, 7]]))[0]
    return bool(torch.allclose(states[0, 0], states[1, 0], rtol=0, atol=1e-7))


def _pooling(settings: Encoder, shape: Any, causal: bool) -> str:
    if settings.pooling != "auto":
        return settings.pooling
    if causal or shape.model_type == "xlnet":
        return "last"
    if shape.is_encoder_decoder:  # no token of its own stands for the text
        return "mean"
    # Sentence encoders were trained on the mean, and an untuned first token holds little.
    sentences = any(name in settings.encoder.lower() for name in ("sentence", "minilm", "e5-"))
    return "mean" if sentences or settings.frozen_layers == "all" else "first"


def quickly(device: torch.device, wanted: bool) -> AbstractContextManager[Any]:
    """A processor that has bfloat16 computes in it. On a GPU, Accelerate sets the precision."""
    has_it = wanted and any(
        torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16")
    )
    if device.type == "cpu" and has_it and not torch.is_autocast_enabled("cpu"):
        return torch.autocast("cpu", torch.bfloat16)
    return nullcontext()


class TextEncoder(nn.Module):
    def __init__(self, settings: Encoder, config: dict[str, Any]) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__()
        self.name = settings.encoder
        shape = AutoConfig.for_model(**config)
        shape.use_cache = False
        whole = AutoModel.from_config(shape, attn_implementation="eager").float()
        self.transformer = encoding_half(whole)
        if getattr(self.transformer, "pooler", None) is not None:
            self.transformer.pooler = None
        self.width: int = shape.hidden_size
        self.vocabulary: int = shape.vocab_size
        self.causal = _is_causal(self.transformer)
        self.pooling = _pooling(settings, shape, self.causal)
        self.frozen = settings.frozen_layers == "all"
        self._freeze(settings, shape.num_hidden_layers)

    def _freeze(self, settings: Encoder, depth: int) -> None:
        if settings.frozen_layers == "all":
            self.transformer.requires_grad_(False)
            return
        if settings.frozen_embeddings or settings.frozen_layers:
            embeddings = getattr(self.transformer, "embeddings", None)
            (embeddings or self.transformer.get_input_embeddings()).requires_grad_(False)
        for module in self.transformer.modules():
            if isinstance(module, nn.ModuleList) and len(module) == depth:
                module[: settings.frozen_layers].requires_grad_(False)
                break

    def load_pretrained(self) -> None:
        if self.causal and self.pooling == "first":
            raise UsageError(
                f"{self.name} reads from left to right, so its first token sees nothing. Set "
                'model.pooling to "last" or "mean".'
            )
        weights = encoding_half(pretrained("AutoModel", self.name)).state_dict()
        self.transformer.load_state_dict(
            {key: weights[key] for key in self.transformer.state_dict()}
        )

    def train(self, mode: bool = True) -> "TextEncoder":
        return super().train(mode and not self.frozen)

    def states(self, ids: Tensor, segments: Tensor) -> Tensor:
        """(batch, token, width)"""
        with quickly(ids.device, self.training):
            states: Tensor = self.transformer(input_ids=ids, attention_mask=segments.float())[0]
        return states

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        states = self.states(ids, segments)
        if self.pooling == "mean":
            chosen = segments
        else:
            # Counting present tokens finds the right one whichever side is padded.
            place = 1 if self.pooling == "first" else segments.sum(dim=1, keepdim=True)
            chosen = segments * (segments.cumsum(dim=1) == place)
        shares = chosen.to(states.dtype)[:, None]
        return ((shares / shares.sum(dim=2, keepdim=True)) @ states)[:, 0]


class TokenEncoder(TextEncoder):
    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        return self.states(ids, segments)
