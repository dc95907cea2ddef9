"""How a job tells its caller what is going on."""

import logging

_log = logging.getLogger("imagerec")


class Monitor:
    """Sends messages to the logger `imagerec`. Subclass it to show them some other way."""

    def note(self, message: str) -> None:
        """Something that the user should know, such as files that were left out."""
        _log.warning("%s", message)

    def inform(self, message: str) -> None:
        """What the job found or chose, when nothing is amiss."""
        _log.info("%s", message)

    def unreadable(self, path: str, cause: str) -> None:
        self.note(f"Cannot read {path}: {cause}.")

    def progress(self, task: str, done: float, total: float) -> None:
        """`done` out of `total` of a task is finished."""

    def epoch(self, record: dict[str, float]) -> None:
        """An epoch ended. The record is its entry in the checkpoint's history."""
        _log.info("%s", record)


class SilentMonitor(Monitor):
    def inform(self, message: str) -> None:
        pass

    def note(self, message: str) -> None:
        pass

    def epoch(self, record: dict[str, float]) -> None:
        pass
