"""The fake values that replace large arrays and objects, and the variables that hold them."""
