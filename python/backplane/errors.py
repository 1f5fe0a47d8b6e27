"""What Backplane raises. Each class is also the built-in exception that a caller would expect."""


class Error(Exception):
    """The base of them all. Raised as itself, it means that a run failed."""


class InvalidInput(Error, ValueError):
    """An argument or a file is wrong. Nothing has been changed."""


class Unavailable(Error, RuntimeError):
    """A backend is unknown, does not load, or has no device."""


class Unsupported(Error, RuntimeError):
    """A backend declines a valid request."""


class OutOfMemory(Unsupported, MemoryError):
    """The request does not fit in memory. The device remains usable."""
