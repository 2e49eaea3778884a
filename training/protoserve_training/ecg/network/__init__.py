"""The ECG network: a trunk over each lead's signal, and a stage over its beats."""
