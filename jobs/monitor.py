"""spark-submit jobs/monitor.py --config FILE, with the flags of `costsens monitor`."""

import sys

from spark_costsens.app.cli import main

if __name__ == "__main__":
    main(["monitor", *sys.argv[1:]])
