"""The ECG network's training data: labelled signal from every set, and its augmentation."""
