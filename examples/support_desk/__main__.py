import uvicorn

from examples.support_desk.app import app
from examples.support_desk.settings import PORT

# Without the timeout, uvicorn would wait for every open stream before it let the agent close.
uvicorn.run(app, host="127.0.0.1", port=PORT, timeout_graceful_shutdown=5)
