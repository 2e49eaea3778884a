"""What a whole recording comes to."""
