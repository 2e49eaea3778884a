"""Passages of beats, whose traits have been measured."""

from protoserve_training.ecg.passage_examples import load_passages
from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import TraitEmbedding, traits_as_elements

KIND = Kind(load_passages, TraitEmbedding, lambda _: traits_as_elements)
