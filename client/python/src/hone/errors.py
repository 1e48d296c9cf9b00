"""What the package raises."""


class HoneError(Exception):
    """A call failed. The message is ready to show."""


class InputError(HoneError, ValueError):
    """The fault is in the caller's source, dimensions, tensors or settings."""
