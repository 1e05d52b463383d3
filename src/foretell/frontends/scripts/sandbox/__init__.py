"""The sandbox, which keeps a dry run and its made-up values from changing files or using the
network.

The kernel refuses such system calls. So that the script can continue, its writes from Python go to
an overlay in a scratch folder. This protects against accidents, not against a hostile script.
"""

from foretell.frontends.scripts.sandbox.confining import STDERR, confine
from foretell.frontends.scripts.sandbox.kernel import missing_support
from foretell.frontends.scripts.sandbox.writes import Writes

__all__ = ["STDERR", "Writes", "confine", "missing_support"]
