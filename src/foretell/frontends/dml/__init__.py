"""The DML front end: from source text to the IR."""
