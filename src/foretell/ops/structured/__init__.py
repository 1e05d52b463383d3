"""Dense and sparse matrices with structure: diagonal, banded, triangular or positive definite."""
