"""Choosing the training examples that a model's evidence is compared with."""
