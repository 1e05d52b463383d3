"""What the formats share when they read or write a matrix or frame a block at a time."""
