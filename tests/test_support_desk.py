"""`examples/support_desk`, started by its one command and driven in headless Chromium. Its model is scripted."""

import os
import re
import sys
from contextlib import contextmanager

import httpx2
import pytest

from tests.support.fake_openai import FakeOpenAI, script
from tests.support.services import ROOT, free_port, listening, program, serving

pytestmark = pytest.mark.browser
MARKUP = '<img src=x onerror="window.broken = true"><b>bold</b>'
# Chromium would otherwise look for its maker's servers at each start.
OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def running_desk(folder, **settings):
    port = free_port()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DESK_")}
    environment |= {"DESK_PORT": str(port), "PYTHONPATH": str(ROOT), **settings}
    command = [sys.executable, "-m", "examples.support_desk"]
    with serving(command, lambda: listening(port), folder / "log", env=environment, cwd=folder):
        yield f"http://127.0.0.1:{port}"
    assert "Traceback" not in (folder / "log").read_text()


class Desk:
    def __init__(self, page):
        from playwright.sync_api import expect

        self.page, self.expect = page, expect
        self.reply = page.locator(".assistant").last
        expect.set_options(timeout=30_000)

    def become(self, account):
        self.page.select_option("#account", account)
        self.is_idle()

    def is_idle(self):
        self.expect(self.page.locator("#usage")).to_contain_text("tokens")
        self.expect(self.page.locator("#stop")).to_be_hidden()

    def say(self, text):
        before = self.page.locator(".assistant").count()
        self.page.fill("#text", text)
        self.page.click("#send")
        self.expect(self.page.locator(".assistant")).to_have_count(before + 1)

    def ask(self, text):
        """The words of the reply."""
        self.say(text)
        self.is_idle()
        return "".join(self.reply.locator("p").all_text_contents())


@pytest.fixture
def desk(tmp_path):
    from playwright.sync_api import sync_playwright

    with running_desk(tmp_path) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        (desk := Desk(page)).is_idle()
        yield desk
        assert (errors, page.text_content("#problem")) == ([], "")
        browser.close()


def test_a_large_refund_waits_for_a_manager_of_the_same_organisation(desk):
    page = desk.page
    assert "Scripted model" in page.text_content("#model")
    assert desk.ask("Refund 10 on order 1") == "Refunded €10 for the Kettle."
    assert "no order 3" in desk.ask("Refund 10 on order 3")
    assert "manager's approval" in desk.ask("Refund 900 on order 2")
    assert desk.ask("Revenue?") == "I have no tool for that."

    desk.become("south-manager")
    assert (page.text_content("#inbox"), page.text_content("#usage")) == ("Nothing to decide.", "0 tokens")
    assert page.text_content("#messages") == ""
    desk.become("north-manager")
    assert re.fullmatch(r"[1-9][\d,]* tokens", page.text_content("#usage"))
    assert "amount: 900" in page.text_content(".review")
    page.click("text=Approve")
    desk.expect(page.locator("#inbox")).to_have_text("Nothing to decide.")
    assert desk.ask("Revenue?") == "The revenue is €930."

    desk.become("north-clerk")
    assert desk.ask("Any news?") == "Refunded €900 for the Sofa."
    desk.become("north-manager")
    assert desk.ask("Revenue?") == "The revenue is €30."


def test_the_api_the_specialist_and_a_spreadsheet_are_each_organisations_own(desk):
    for account, customer, days in [("north-clerk", "Harbour Cafe", 30), ("south-clerk", "Olive Market", 14)]:
        desk.become(account)
        assert desk.ask("Our customers").startswith(customer)
        assert f"within {days} days" in desk.ask("Can this be returned?")
        sheet = f"item,amount\nlamp,{days}\nsofa,100\n".encode()
        desk.page.set_input_files("#file", {"name": "Sales.csv", "mimeType": "text/csv", "buffer": sheet})
        assert desk.ask("Add these up") == f"The sum of amount is {100 + days}."


def test_a_reload_in_mid_answer_loses_nothing_and_stop_ends_an_answer(desk):
    desk.say("Help")
    desk.expect(desk.reply).to_contain_text("I am a scripted model")
    with desk.page.expect_response("**/stream") as rejoined:
        desk.page.reload()
    assert rejoined.value.status == 200
    desk.is_idle()
    assert re.fullmatch("I am a scripted model.*nothing is lost.", whole := desk.reply.text_content())
    desk.page.reload()
    desk.is_idle()
    assert desk.page.locator(".assistant").all_text_contents() == [whole]

    desk.say("Help")
    desk.page.click("#stop")
    desk.expect(desk.reply).to_contain_text("Stopped.")


def test_text_from_users_and_models_stays_text(desk):
    desk.ask(f"Refund 600 on order 2 {MARKUP}")
    desk.become("north-manager")
    desk.page.fill(".review input", MARKUP)
    desk.page.click("text=Deny")
    desk.expect(desk.page.locator("#inbox")).to_have_text("Nothing to decide.")
    desk.become("north-clerk")

    assert MARKUP in desk.ask("Any news?")
    assert MARKUP in desk.page.locator(".user").first.text_content()
    assert desk.page.locator("#messages img, #messages b").count() == 0


def test_configured_models_are_asked_with_each_organisations_key(tmp_path):
    with FakeOpenAI() as fake:
        settings = {"DESK_CLAUDE": "claude-any", "DESK_GPT": "any", "OPENAI_BASE_URL": fake.url}
        settings |= {"ANTHROPIC_BASE_URL": fake.url.removesuffix("/v1"), "ANTHROPIC_API_KEY": "shared-key"}
        with running_desk(tmp_path, ANTHROPIC_API_KEY_NORTH="north-key", **settings) as url:
            for account, item in [("north-clerk", "Kettle"), ("south-clerk", "Lamp")]:
                message = {"role": "user", "parts": [{"type": "text", "text": script([("orders", {})])}]}
                headers = {"authorization": f"Bearer {account}"}
                assert item in httpx2.post(f"{url}/chat/", json={"id": "1", "message": message}, headers=headers).text
    assert [request.headers["x-api-key"] for request in fake.requests] == ["north-key"] * 2 + ["shared-key"] * 2
