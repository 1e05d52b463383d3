"""From what users write to the IR: DML, lazy arrays and Python functions."""
