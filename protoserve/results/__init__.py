"""The graph's arrays as explanations, rows, Arrow tables and sentences."""

from protoserve.results.many import Results, in_blocks, joined

__all__ = ["Results", "in_blocks", "joined"]
