"""A boat rental's chat behind FastAPI. A thumbs-down is traced to the turn where the mistake began.

    failtrace serve
    OTEL_SERVICE_NAME=boats uvicorn chat_service:app --app-dir examples --workers 2

    curl localhost:8000/chats/7/turns --json '{"text": "What is the daily rent of a kayak?"}'
    curl localhost:8000/turns/TURN/feedback --json '{"good": false, "comment": "Too dear"}'

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name. The workers share the
chats through the SQLite file that CHATS_DB names.
"""

import json
import os
import sqlite3
from contextlib import closing

from fastapi import FastAPI
from langchain.agents import create_agent
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

import failtrace

failtrace.instrument(mask_personal=True)

RENTS = {"kayak": 41, "canoe": 52, "raft": 63}


def daily_rent(boat: str) -> str:
    """Look up what a boat, such as "kayak", costs for one day."""
    return f"{RENTS[boat]} EUR"


def query(sql: str, *values: str) -> list:
    with closing(sqlite3.connect(os.environ.get("CHATS_DB", "chats.sqlite"), timeout=60)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS chats (id TEXT PRIMARY KEY, messages TEXT)")
        return db.execute(sql, values).fetchall()


class Question(BaseModel):
    text: str
    user: str = "guest"


class Feedback(BaseModel):
    good: bool
    comment: str | None = None


app = FastAPI()
clerk = create_agent(
    ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini")),
    [daily_rent],
    name="clerk",
    system_prompt="You are the clerk of a boat rental. Look up a rent before you quote it.",
)


@app.post("/chats/{chat}/turns")
def take_turn(chat: str, question: Question):
    saved = query("SELECT messages FROM chats WHERE id = ?", chat)
    history = messages_from_dict(json.loads(saved[0][0])) if saved else []
    messages = clerk.invoke(
        {"messages": [*history, ("user", question.text)]},
        {"metadata": {"conversation_id": chat, "user": question.user}},
    )["messages"]
    query("REPLACE INTO chats VALUES (?, ?)", chat, json.dumps(messages_to_dict(messages)))
    return {"turn": failtrace.current_trace_id(), "text": messages[-1].text}


@app.post("/turns/{turn}/feedback", status_code=204)
async def give_feedback(turn: str, feedback: Feedback):
    failtrace.mark(turn, failed=not feedback.good, reason=feedback.comment)
