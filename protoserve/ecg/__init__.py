"""Heartbeats from a raw ECG: found, classified and explained. This is no medical device."""

from protoserve.ecg.recordings import score, score_blocks
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.scored import Beats
from protoserve.ecg.stream import Stream, push_many

__all__ = ["Beats", "Episode", "Stream", "push_many", "score", "score_blocks"]
