"""What only the ECG bundles of formats 1 to 3 use. None of it changes."""
