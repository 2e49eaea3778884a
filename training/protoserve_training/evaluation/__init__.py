"""Measuring a bundle on labelled data."""
