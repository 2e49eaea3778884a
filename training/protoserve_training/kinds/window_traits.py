"""Windows of raw signal, whose traits have been measured."""

from protoserve_training.ecg.window_examples import load_windows
from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import TraitEmbedding, traits_as_elements

KIND = Kind(load_windows, TraitEmbedding, lambda _: traits_as_elements)
