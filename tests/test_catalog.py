import importlib
import pkgutil
from collections import Counter

from foretell import catalog, ops
from foretell.ops.operator import Builtin


def test_no_definition_hides_another():
    names = Counter((type(x), x.name) for x in set(catalog.definitions()))
    assert [name for name, count in names.items() if count > 1] == []


def test_each_family_is_listed():
    modules = [x.name for x in pkgutil.walk_packages(ops.__path__, "foretell.ops.")]
    modules = [x for x in modules if ".frames." not in x]  # these stand in for listed ones
    members = [x for name in modules for x in vars(importlib.import_module(name)).values()]
    listed = set(catalog.definitions())
    assert [x.name for x in members if isinstance(x, Builtin) and x not in listed] == []
