"""spark-submit jobs/score.py --config FILE, with the flags of `costsens score`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
