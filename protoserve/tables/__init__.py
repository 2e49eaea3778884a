"""Users' delimited files and lists, as rows of inputs."""
