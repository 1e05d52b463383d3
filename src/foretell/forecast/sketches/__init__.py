"""What a forecast knows of each value: its size, and a sample of its elements."""
