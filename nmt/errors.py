"""The failures that the command line reports in one message, without a traceback."""


class UserError(Exception):
    """A fault in the user's input. The message names the file, line or key, and the remedy."""


class RunError(Exception):
    """The input was fine, but the run cannot go on."""


class Interrupted(Exception):
    """A signal asked the run to stop."""

    def __init__(self, signal_number: int) -> None:
        self.exit_status = 128 + signal_number
