"""spark-submit jobs/evaluate.py --config FILE, with the flags of `costsens evaluate`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
