"""Matrices, arrays and frames that lie outside this process's memory, as blocks of rows."""
