import pytest

from scrimmage.shared.store import keys
from tests.cluster import Cluster, until


class Archiving(Cluster):
    """A cluster that keeps no copy of what it has archived. Only its grader has the archive."""

    def __init__(self, location, **settings):
        super().__init__(recent_bytes=0, **settings)
        self.location = str(location)

    def start_grader(self, **settings):
        return self.start("grader", **{"archive": self.location, **settings})[0]

    def settle(self):
        """Wait until Redis holds no weights and no episodes."""
        store = self.redis()
        until(lambda: not store.keys("scrimmage:policy:*") and not store.keys("*:job:*:results"))
        until(lambda: not store.exists(keys.ARCHIVE_PENDING))


@pytest.fixture(scope="session")
def archiving():
    return Archiving
