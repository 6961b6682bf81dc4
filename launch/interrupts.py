"""Makes sure that Ctrl-C stops a command.

Python raises KeyboardInterrupt in whatever code is running. In a garbage-collection callback (JAX has one),
a `__del__` or a weak reference's callback it is printed and dropped, and an extension module that is being
imported may turn it into an ImportError that its importer expects.
"""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

STATUS = 130
MESSAGE = "Interrupted."


@contextmanager
def exiting_on_interrupt() -> Generator[None]:
    """Has Ctrl-C end the process at once. It suits imports, which leave nothing to clean up."""

    def leave(*_: object) -> None:
        os.write(2, f"camojax: {MESSAGE}\n".encode())
        os._exit(STATUS)

    with _handling(leave):
        yield


@contextmanager
def raising_on_interrupt() -> Generator[None]:
    """After Ctrl-C the block ends in KeyboardInterrupt. One that is dropped on its way is raised again."""
    pressed, ended, usual_hook = False, False, sys.unraisablehook

    class Interrupt(KeyboardInterrupt):
        def __del__(self) -> None:
            if not ended:  # from another thread, or it would be raised here and dropped too
                _thread.start_new_thread(press_again, ())

    def press_again() -> None:
        threading.Event().wait(0.02)
        if not ended:
            _thread.interrupt_main()

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise Interrupt

    def unless_interrupt(report: Any) -> None:
        if report.exc_type is not Interrupt:
            usual_hook(report)

    with _handling(interrupt):
        sys.unraisablehook = unless_interrupt
        try:
            yield
        except Exception:
            if not pressed:
                raise
        finally:
            ended, sys.unraisablehook = True, usual_hook
    if pressed:
        raise KeyboardInterrupt


@contextmanager
def _handling(handler: Callable[..., None]) -> Generator[None]:
    """Leaves Ctrl-C alone where it is ignored, as in a background job, or has the caller's own handler."""
    usual = signal.getsignal(signal.SIGINT)
    ours = usual is signal.default_int_handler and threading.current_thread() is threading.main_thread()
    if ours:
        signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGINT, usual)
