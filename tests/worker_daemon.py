"""Spark's Python daemon, with the heavy libraries loaded before it forks workers.

Each test of a failing job ends a worker, and its successor would import them all again.
"""

import sys
from importlib import import_module

if __name__ == "__main__":
    # Python reads the index of every zip on its path again for each task. The same code is installed unzipped.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    for name in ("xgboost", "sklearn.linear_model", "sklearn.tree", "spark_costsens._public", "pyspark.worker"):
        import_module(name)
    import_module("pyspark.daemon").manager()
