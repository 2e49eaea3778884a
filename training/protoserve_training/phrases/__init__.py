"""Training the phrase model: first how phrases lean, then which of them are prototypes."""
