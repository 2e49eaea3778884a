"""From a signal to explained beats and rhythms, by the graphs of one network."""
