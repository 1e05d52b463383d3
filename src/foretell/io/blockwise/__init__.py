"""What the formats share when they read or write a matrix a block at a time."""
