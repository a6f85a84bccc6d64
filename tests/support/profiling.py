from contextlib import contextmanager


@contextmanager
def profiled(store):
    operations = []
    store.db.command("profile", 2)
    yield operations
    store.db.command("profile", 0)
    operations += [each for each in store.db["system.profile"].find() if "planSummary" in each]
