"""The `steppe` command. It lives in the extension, so that the package holds one copy of the compiler."""

import os
import signal
import sys

from steppe import _native


def main() -> int:
    # Python's own handlers would wait until the native code returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_command_line([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
