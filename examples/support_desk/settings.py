"""What the environment may set."""

import os

PORT = int(os.environ.get("DESK_PORT", 8000))
DATABASE = os.environ.get("DESK_DATABASE", "sqlite+aiosqlite:///support_desk.db")
STORE = os.environ.get("DESK_STORE", "sqlite:///support_desk_chats.db")
CLAUDE, GPT = os.environ.get("DESK_CLAUDE"), os.environ.get("DESK_GPT")
"""The names of models. With neither, the desk uses a scripted one."""
