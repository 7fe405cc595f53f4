import pytest

from skills_di.stores import MemoryStore, open_store
from tests.stores.relay import relaying
from tests.support.pgbouncer import pgbouncer_url  # noqa: F401
from tests.support.postgres import postgres_url  # noqa: F401

POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def sqlite_url(path):
    return f"sqlite:///{path}"


@pytest.fixture(params=["sqlite", POSTGRES])
def url(request):
    """An empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def relay(postgres_url):  # noqa: F811
    """In front of an empty PostgreSQL database."""
    with relaying(postgres_url) as relay:
        yield relay


@pytest.fixture
def opened():
    """`open_store`, for stores that are closed after the test."""
    stores = []

    def opened(url):
        stores.append(open_store(url))
        return stores[-1]

    yield opened
    for store in stores:
        store.close()


@pytest.fixture(params=["memory", "sqlite", POSTGRES])
def store(request, opened):
    """An empty store of each kind."""
    return MemoryStore() if request.param == "memory" else opened(request.getfixturevalue(f"{request.param}_url"))
