import pytest

from tests.support.postgres import postgres_url  # noqa: F401


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    (path := tmp_path / "shop #1.db").touch()
    return f"sqlite:///{path}"
