"""Convolution, pooling, normalization and recurrent layers."""
