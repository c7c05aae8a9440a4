import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer


def review(
    results: Annotated[str, typer.Argument(metavar="DIR", help="A folder that `inspect` wrote.")],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="By default any that is free.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, when run from a terminal.")] = True,
) -> None:
    """Confirm, reject and correct findings in a browser, and draw those that were missed."""
    import threading
    import webbrowser

    from flawlens.serving.review_server import ReviewServer

    signal.signal(signal.SIGTERM, _interrupt)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _interrupt)  # the terminal is closed
    sys.setswitchinterval(0.0005)  # seconds. Else a save waits 5 ms after each system call while the report is written
    with ReviewServer(results, port) as server, suppress(KeyboardInterrupt):
        print(f"Review: {server.url}", flush=True)
        print("Each decision is saved at once. Press Ctrl-C when you are done.", file=sys.stderr)
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()


def _interrupt(number: int, _frame: object) -> None:
    """Stop as on Ctrl-C, so that the files are written. A closing terminal sends its signal twice."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
