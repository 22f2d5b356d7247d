"""Cost-sensitive learning for Apache Spark. Only the names exported here are public."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from spark_costsens._version import __version__ as __version__

if TYPE_CHECKING:
    from spark_costsens._public import *  # noqa: F403
else:
    # On first use, so that executors and `costsens --help` import only what they need.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            public = _import_module("spark_costsens._public")
            if name in ("__all__", *public.__all__):
                return getattr(public, name)
        raise AttributeError(f"module 'spark_costsens' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
