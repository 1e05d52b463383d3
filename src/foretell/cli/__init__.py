"""The command line: arguments in, exit code out."""

import gc
import os


def main() -> int:
    """The process's entry point. `commands.run_command` is the same without these settings."""
    # Idle BLAS threads would spin for 100 ms after each call, and slow our own.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # gRPC would print each failure of a federated site, which we report ourselves.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Importing and compiling make many objects and little garbage.
    gc.set_threshold(200_000)
    try:
        from foretell.cli.commands import run_command
        from foretell.support.lazy import trim_imports
    except KeyboardInterrupt:
        raise SystemExit(130) from None

    trim_imports()
    status = run_command()
    gc.freeze()  # spares the collections at exit
    return status
