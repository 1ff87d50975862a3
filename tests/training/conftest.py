import pytest
import redis


@pytest.fixture(scope="session")
def store(client):
    with redis.Redis.from_url(client.status().store, protocol=2) as connection:
        yield connection
