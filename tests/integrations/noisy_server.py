"""A stdio server that prints in every way that it can, and whose children read their input."""

import asyncio
import os
import subprocess
import sys

from skills_di import IgnoreDepends, Implicit, SkillSet, Toolbox, tool_method, view_action
from skills_di.integrations.mcp import serve_stdio

topic = Implicit[str]("topic", default="none")


def shout(when):
    print(f"print in {when}")
    sys.__stdout__.write(f"buffered in {when}\n")
    os.write(1, f"descriptor in {when}\n".encode())
    subprocess.run([sys.executable, "-S", "-c", f"open(0).read(); print('child in {when}')"], check=True)


class Noisy(SkillSet):
    async def setup(self):
        shout("setup")

    async def teardown(self):
        shout("teardown")

    @tool_method(approval=True)
    def choose(self, name: str) -> str:
        shout("tool")
        topic.set(name)
        return "Chosen."

    @view_action
    def chosen(self, name: str = IgnoreDepends(topic)) -> str:
        return name


if __name__ == "__main__":
    asyncio.run(serve_stdio(Toolbox(skills=[Noisy])))
