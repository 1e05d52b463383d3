"""The walk: interprets a program on sketches, to find its sizes, iterations and branches."""
