"""Ending in order on Ctrl-C, SIGTERM or a closed terminal."""

import signal


def raise_on_stop_signals() -> None:
    """The first signal raises `KeyboardInterrupt`, so that `with` blocks unwind.

    A second Ctrl-C ends the process on the spot, and its children with it.
    """
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        numbers.append(signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
