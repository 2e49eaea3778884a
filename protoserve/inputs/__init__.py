"""Raw inputs to elements, and elements back to spans. Training and serving both go through here."""
