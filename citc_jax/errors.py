"""The error for things that users can put right."""


class UserError(ValueError):
    """Bad input. The message is one line, and names the cause."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
