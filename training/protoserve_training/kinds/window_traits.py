"""Windows of raw signal, whose traits have been measured."""

from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import TraitEmbedding, traits_as_elements

KIND = Kind(embedding=TraitEmbedding, features=lambda _: traits_as_elements)
