"""spark-submit jobs/promote.py --config FILE, with the flags of `costsens promote`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["promote", *sys.argv[1:]])
