"""Training the stretch model: cutting candidates, and choosing those that vote."""
