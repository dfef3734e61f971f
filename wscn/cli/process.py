"""Settings for the whole process, which suit a command but not a library."""

import gc
import logging

from numba.core import event

from wscn.engine.device import keep_freed_memory

log = logging.getLogger(__name__)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            log.info("Compiling kernels. This takes up to a minute, and only the first time.")
        self.announced = True

    def on_end(self, _: event.Event) -> None:
        pass


def prepare_process() -> None:
    """Call it once the command's imports are done."""
    gc.freeze()
    gc.enable()
    keep_freed_memory()
    event.register("numba:compile", _Announcer())
