"""What the text formats share: lines, fields and the formatting of numbers."""
