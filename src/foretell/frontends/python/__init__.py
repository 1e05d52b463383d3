"""`jit`: runs the array work of a Python function as plans, and leaves the rest to Python.

A call goes to `versions`, which tries the generated `guards` of each earlier trace. If none holds,
the `tracer` runs the function on `stand_ins`, through `steps` and `capture`, and `plans` compiles
what it recorded. If the trace is refused, `parts` runs the function in Python, as
`source.splitting` has rewritten it. Each part has versions of its own.
"""
