"""llama.cpp serving SmolLM2-135M-Instruct or SmolVLM-256M-Instruct: real models, good enough to test the wire."""

from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from tests.support.services import SERVICES, free_port, program, serving, unavailable


def llama_server(folder):
    """Serve the text model, with a template that has tools."""
    template = Path(__file__).with_suffix(".jinja")
    return _server(folder, "--model", _weights("smollm2-135m-instruct"), "--chat-template-file", template)


def vision_server(folder):
    """Serve the model that sees. Each picture takes it many seconds."""
    return _server(folder, "--model", _weights("smolvlm-256m-instruct"), "--mmproj", _weights("smolvlm-256m-projector"))


def _weights(name):
    path = SERVICES / "models" / f"{name}.gguf"
    return path if path.exists() else unavailable("the model is not installed: run .ci/install-services")


@contextmanager
def _server(folder, *model):
    """Serve a model as `smol`, and yield the base URL. The log goes in `folder`.

    One slot, one thread, greedy sampling and no prompt cache: a reply depends on its request alone.
    """
    port = free_port()
    command = [program("llama-server"), *model, "--alias", "smol"]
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
