"""Training the word model: first what words weigh and how they lean, then the prototypes."""
