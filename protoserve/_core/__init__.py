"""Arrays, atomic writes and devices."""
