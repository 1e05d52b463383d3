"""An interpreter for the Java lambdas of `map`. They can call only what the tables here list."""
