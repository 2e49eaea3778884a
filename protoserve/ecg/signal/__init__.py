"""The signal in frames, what cannot be read of it, and its beats as they are found."""
