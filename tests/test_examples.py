import json
import os
import subprocess
import sys

import httpx2
import pytest

from tests.support.fake_openai import HANG, FakeOpenAI, script
from tests.support.services import ROOT, free_port, listening, serving


def clinic(**environment):
    command = [sys.executable, ROOT / "examples" / "clinic.py"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


def test_clinic_gives_each_patient_their_own_row():
    output = clinic()
    lines = {line.split(":")[0].strip(): line for line in output.splitlines()}
    assert "scripted" in lines["Model"]
    assert "flu shot" in lines["Ada"] and "knee" in lines["Ben"] and "eyes" in lines["Cleo"]
    assert "who" not in lines["visits"] + lines["book"]
    assert "Unknown argument: `who`" in output
    assert "north" in lines["first agent"] and "south" in lines["second agent"]


@pytest.mark.slow
def test_clinic_uses_a_configured_model():
    with FakeOpenAI() as fake:
        assert "the configured one" in clinic(OPENAI_BASE_URL=fake.url)
    assert len(fake.requests) == 5


@pytest.fixture
def web(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "examples.web_app:app", "--host", "127.0.0.1", "--port", str(port)]
    with FakeOpenAI() as fake:
        environment = os.environ | {"OPENAI_BASE_URL": fake.url, "SESSIONS_URL": f"sqlite:///{tmp_path}/s.db"}
        with (
            serving(command, lambda: listening(port), tmp_path / "log", env=environment, cwd=ROOT),
            httpx2.Client(base_url=f"http://127.0.0.1:{port}/sessions/", timeout=60) as client,
        ):
            yield client, fake
    assert "Traceback" not in (tmp_path / "log").read_text()


def as_patient(number):
    return {"authorization": f"Bearer token-of-patient-{number}"}


def events(response):
    assert response.status_code == 200
    parts = (part.split("\n") for part in response.text.strip().split("\n\n"))
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in parts]


@pytest.mark.slow
def test_web_app_streams_and_keeps_an_approval_to_its_owner(web):
    client, fake = web
    booking = {"text": script([("book", {"day": "2027-01-15"})], "All booked for you.")}
    assert client.post("a/messages", json=booking).status_code == 401
    paused = dict(events(client.post("a/messages", json=booking, headers=as_patient(1))))
    approval = f"a/approvals/{paused['ApprovalRequested']['call']['id']}"

    assert client.post(approval, json={"approve": True}, headers=as_patient(2)).status_code == 403
    assert client.get("a/messages", headers=as_patient(2)).status_code == 403
    resumed = events(client.post(approval, json={"approve": True}, headers=as_patient(1)))
    pieces = [data["text"] for name, data in resumed if name == "TextDelta"]
    assert len(pieces) > 1 and "".join(pieces) == "All booked for you."
    assert client.post(approval, json={"approve": True}, headers=as_patient(1)).status_code == 400

    fake.inject(HANG)
    with client.stream("POST", "a/messages", json={"text": "never mind"}, headers=as_patient(1)) as abandoned:
        assert abandoned.status_code == 200
        while len(fake.requests) < 3:
            client.get("a/messages", headers=as_patient(1))
    assert client.delete("a/stream", headers=as_patient(2)).status_code == 403
    assert client.delete("a/stream", headers=as_patient(1)).json() is True  # It outlived its connection.
    assert events(client.get("a/stream", headers=as_patient(1))) == [("Error", {"error": "TurnInterrupted"})]

    for session, number, days in (("a", 1, ["2027-01-15"]), ("b", 2, [])):
        listed = client.post(f"{session}/messages", json={"text": script([("booked", {})])}, headers=as_patient(number))
        assert json.loads(dict(events(listed))["ToolReturned"]["content"]) == days
