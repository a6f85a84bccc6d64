import contextlib
import resource

ENOUGH = 20_000


def allow_many() -> None:
    """Raise this process's limit of open files, and so its children's, as far as it may.

    At the usual 1,024, web stops taking connections and MongoDB aborts.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = ENOUGH if hard == resource.RLIM_INFINITY else min(ENOUGH, hard)
    with contextlib.suppress(ValueError, OSError):  # macOS has a lower ceiling of its own
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
