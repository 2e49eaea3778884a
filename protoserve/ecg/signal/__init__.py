"""A raw signal to unreadable stretches and located beats."""
