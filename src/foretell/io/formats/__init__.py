"""One module for each file format. `io.format_table` says what each defines."""
