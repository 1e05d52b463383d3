"""Products, factorizations and Fourier transforms of matrices."""
