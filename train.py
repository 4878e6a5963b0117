"""Entry point equivalent to `semdraft train`."""

import sys

from semdraft_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
