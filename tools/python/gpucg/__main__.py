"""The `gpucg` command, which the extension holds so that the wheel has one copy of LLVM."""

import os
import signal
import sys

from gpucg import _native


def main() -> int:
    # Python's own handlers would wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.command([os.fsencode(word) for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
