"""DML's operators on scalars and float64 matrices."""
