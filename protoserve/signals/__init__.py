"""Any long signal: its formats, resampling, windows and episodes."""
