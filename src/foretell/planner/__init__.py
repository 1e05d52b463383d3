"""From a translated program to a runtime program: passes, lowering, placement, recompilation."""
