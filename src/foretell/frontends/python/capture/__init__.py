"""Makes the loops and branches of a traced function blocks of its plan. `hooks` is the way in."""
