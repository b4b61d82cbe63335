"""The `runcast` command."""

import signal
import sys

from runcast import _native


def main() -> int:
    # Python's own handler would only note Ctrl-C, and act on it after the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["runcast", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
