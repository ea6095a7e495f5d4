"""The one error that is the user's to fix, and words for the others."""


class InputError(ValueError):
    """Bad input. The message names the cause and a remedy, and is shown without a traceback."""


def check_version(what: str, found: object, newest: int) -> None:
    """Refuse a stored format that this release cannot know."""
    if found not in range(1, newest + 1):
        raise InputError(
            f"{what} has format version {found}, and this tomosplit reads up to version {newest}. Upgrade tomosplit."
        )


def out_of_memory(error: BaseException) -> str | None:
    """A message with a remedy, if that is what went wrong. torch and HDF5 say so only in their messages."""
    signs = ("out of memory", "allocate memory", "memory allocation failed")
    if isinstance(error, MemoryError) or any(words in str(error) for words in signs):
        return "Out of memory. Bin the pixels or channels, keep fewer rows, close other programs, or use the CPU."
    return None


def explain(error: Exception) -> str:
    """One line for a failure of any kind, where the work goes on without it."""
    if isinstance(error, InputError):
        return str(error)
    return out_of_memory(error) or f"Unexpected {type(error).__name__}: {error}. Please report it."
