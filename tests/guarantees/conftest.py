import logging

import pytest
import pytest_asyncio

from tests.guarantees.cells import Cell
from tests.guarantees.servers import Servers
from tests.support.temporal import temporal_address  # noqa: F401


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def servers(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("guarantees"))
    yield servers
    await servers.close()


@pytest.fixture
def cell(request, servers, caplog, monkeypatch):
    # No TLS is spoken here, and each MCPSkill would spend longer on loading the trust store than on its test.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(servers.folder))
    caplog.set_level(logging.DEBUG, "skills_di")
    return Cell(*request.param, servers, request, caplog)
