"""spark-submit jobs/retune.py --config FILE, with the flags of `costsens retune`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["retune", *sys.argv[1:]])
