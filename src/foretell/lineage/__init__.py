"""Where a value came from: the operators of the program as written, back to its inputs."""
