"""spark-submit jobs/demo.py, with the flags of `costsens demo`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])
