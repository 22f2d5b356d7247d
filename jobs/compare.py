"""spark-submit jobs/compare.py --config FILE, with the flags of `costsens compare`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
