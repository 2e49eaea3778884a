"""Located beats to cut beats, each set against the patient's own usual beat and rhythm."""
