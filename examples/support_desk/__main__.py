import uvicorn

from examples.support_desk.app import app
from examples.support_desk.settings import PORT

uvicorn.run(app, host="127.0.0.1", port=PORT)
