"""Uses measurements of a small run to forecast the run at full size."""
