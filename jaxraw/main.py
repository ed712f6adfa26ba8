"""`python -m jaxraw.main --config FILE[:preset] [--workdir DIR]`, the same as `jaxraw train`."""

import sys

from jaxraw import cli

if __name__ == "__main__":
    sys.exit(cli.main(["train", *sys.argv[1:]]))
