"""Writing a file so that it appears complete or not at all."""

import os


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """An older file lasts until the new one is complete, and hands on its permissions. A link is followed."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    partial = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if os.path.exists(target):
                os.chmod(partial, os.stat(target).st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) if error.errno else error from None
    finally:
        if os.path.lexists(partial):
            os.unlink(partial)
