"""The error for a matrix that cannot be inverted or factorized. Its module imports NumPy."""

from numpy.linalg import LinAlgError

from foretell.ops.parameters import OperandError


class LinearAlgebraError(OperandError, LinAlgError):
    """Also a LinAlgError, so that code written for NumPy catches it."""
