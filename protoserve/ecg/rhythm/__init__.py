"""Beats to episodes: atrial fibrillation by its network, and the rest by rules."""
