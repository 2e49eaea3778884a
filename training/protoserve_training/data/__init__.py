"""Labelled examples, split for training."""
