"""DML from Python: compile, explain, run and replay."""
