"""A person's review of a recording: groups of beats to judge, and the corrections."""
