"""Pictures of one explanation or one model. Each is written once, in `protoserve.js`."""

from pathlib import Path

STATIC = Path(__file__).parents[1] / "report" / "static"
