"""Lists, loops and printing."""
