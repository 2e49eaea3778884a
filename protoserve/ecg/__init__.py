"""Heartbeats from a raw ECG: found, classified and explained. This is no medical device."""

from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.scored import Beats
from protoserve.ecg.stream import Stream, score, score_blocks

__all__ = ["Beats", "Episode", "Stream", "score", "score_blocks"]
