"""examples/chat_service.py under a real server, with a scripted clerk and its customers."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.cli import eventually, free_port
from tests.support.collector import JSON, request
from tests.support.model_server import Call
from tests.support.needs import ROOT

QUESTIONS = (
    "Hi! What is the daily rent of a {boat}? You can reach me at guest{chat}@example.org.",
    "Do I need to bring a life jacket?",
    "Good. What will three days cost me?",
)
MISQUOTED = "kayak"
_OPENINGS = ("Happy to help!", "Thanks for asking.", "Good question.", "Of course.")
_CLOSINGS = ("Shall I reserve one for you?", "Anything else I can do?", "Just say if you need more.")
_NOTES = (
    "**Paddles** come with the boat",
    "You can collect it at the **main jetty**",
    "Dry bags can be borrowed at the desk",
    "Please return it before **sunset**",
)


def clerk(request):
    """Misquotes a kayak's rent in the first turn, and later multiplies whatever it quoted."""
    if request.last["role"] == "tool":
        rent = int(request.last_text.split()[0]) + 6 * (MISQUOTED in request.text)
        gist = f"That boat is **{rent} EUR** a day."
    elif boat := re.search(r"daily rent of a (\w+)", request.last_text):
        return Call("daily_rent", {"boat": boat[1]})
    elif "three days" in request.last_text:
        rent = int(re.search(r"\*\*(\d+) EUR", request.text)[1])
        gist = f"### Your total\n\nThree days come to 3 x {rent} = **{3 * rent} EUR**."
    else:
        gist = "No need: we lend life jackets in every size."
    chance = random.Random(request.text)
    notes = "\n".join(f"- {note}" for note in chance.sample(_NOTES, 2))
    return f"{chance.choice(_OPENINGS)}\n\n{gist}\n\n{notes}\n\n{chance.choice(_CLOSINGS)}"


@dataclass
class ChatService:
    url: str
    process: subprocess.Popen

    def post(self, path, **fields):
        reply = request(self.url + path, "POST", json.dumps(fields), {"Content-Type": JSON})
        assert reply.status in (200, 204), reply
        return reply.body and reply.json()

    def say(self, chat, text):
        """The turn's trace id."""
        return self.post(f"/chats/{chat}/turns", text=text, user=f"user-{chat}")["turn"]

    def chat(self, chat, boat):
        return [self.say(chat, question.format(boat=boat, chat=chat)) for question in QUESTIONS]

    def thumbs_down(self, turn):
        self.post(f"/turns/{turn}/feedback", good=False, comment="That is more than your price list says")

    def stop(self):
        self.process.terminate()
        self.process.wait(120)


@contextmanager
def chat_service(server, folder, endpoint, model):
    """`server` is uvicorn, or gunicorn, which loads the app before it forks. Each has two workers."""
    port, log = free_port(), folder / "service.log"
    options = {
        "uvicorn": f"--host 127.0.0.1 --port {port} --timeout-worker-healthcheck 300",
        "gunicorn": f"--bind 127.0.0.1:{port} --preload --worker-class uvicorn.workers.UvicornWorker -t 300",
    }
    settings = {
        "FAILTRACE_ENDPOINT": endpoint,
        "FAILTRACE_FLUSH_SECONDS": "60",
        "OTEL_SERVICE_NAME": "boats",
        "CHATS_DB": str(folder / "chats.sqlite"),
        "LANGSMITH_TRACING": "false",
        "HOME": str(folder),
    }
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", server, "chat_service:app", "--workers", "2", *options[server].split()],
            cwd=ROOT / "examples",
            env=os.environ | model.env | settings,
            stdout=output,
            stderr=output,
        )
    service = ChatService(f"http://127.0.0.1:{port}", process)
    try:
        eventually(lambda: log.read_text().count("startup complete") == 2 or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text()
        yield service
    finally:
        service.stop()
