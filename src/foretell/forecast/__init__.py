"""What a runtime program will cost: the sizes to expect, then its time and its memory."""
