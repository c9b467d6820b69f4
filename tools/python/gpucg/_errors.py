"""The four kinds of error."""


class Error(RuntimeError):
    """`reason` is the bare cause. `line` and `column` are a place in the `.ir` text, or 0."""

    def __init__(self, message: str, reason: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(message)
        self.reason = reason or message
        self.line = line
        self.column = column


class BadInput(Error, ValueError):
    """The graph, an option or a call's argument is wrong, or a check failed on the device."""


class Unsupported(Error):
    """The graph is right, but gpucg cannot compile it. Only this may lead to a fallback."""


class DeviceError(Error):
    """The GPU or its driver failed, or is missing."""


class InternalError(Error):
    """A bug in gpucg."""
