"""llama.cpp serving SmolLM2-135M-Instruct: a real model that is good enough to test the wire, and no more."""

from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from tests.support.services import SERVICES, free_port, program, serving, unavailable

WEIGHTS = SERVICES / "models" / "smollm2-135m-instruct.gguf"


@contextmanager
def llama_server(folder):
    """Serve the model as `smol`, and yield the base URL. The log goes in `folder`.

    One slot, one thread, greedy sampling and no prompt cache: a reply depends on its request alone.
    """
    server = program("llama-server")
    if not WEIGHTS.exists():
        unavailable("the model is not installed: run .ci/install-services")
    port = free_port()
    command = [
        server,
        "--model",
        WEIGHTS,
        "--alias",
        "smol",
        "--chat-template-file",
        Path(__file__).with_suffix(".jinja"),
    ]
    command += ["--host", "127.0.0.1", "--port", str(port), "--offline", "--no-ui", "--ctx-size", "2048"]
    command += ["--parallel", "1", "--threads", "1", "--temp", "0", "--no-cache-prompt", "--cache-ram", "0"]
    with serving(command, lambda: _healthy(port), Path(folder) / "llama.log"):
        yield f"http://127.0.0.1:{port}/v1"


def _healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
