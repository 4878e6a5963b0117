"""Entry point equivalent to `semdraft evaluate`."""

import sys

from semdraft_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
