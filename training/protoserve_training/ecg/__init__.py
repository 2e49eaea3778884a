"""ECG records as training data, and the stages that come before the beat model."""
