"""spark-submit jobs/train.py --config FILE, with the flags of `costsens train`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
