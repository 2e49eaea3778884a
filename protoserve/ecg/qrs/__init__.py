"""The 125 Hz signal to unreadable stretches and located QRS complexes."""
