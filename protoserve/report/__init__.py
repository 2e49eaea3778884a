"""The report: many results, or a whole recording, as one offline page."""
