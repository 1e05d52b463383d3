"""The error of a matrix that has no inverse or no factors. It is apart, as it needs NumPy."""

from numpy.linalg import LinAlgError

from foretell.ops.parameters import OperandError


class LinearAlgebraError(OperandError, LinAlgError):
    """Code that was written for NumPy catches it too."""
