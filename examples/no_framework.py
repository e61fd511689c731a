"""No framework: decorators name the agents and the tool, and the run says what answer it expects.

    failtrace run -- python examples/no_framework.py

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
"""

import json
import os

from openai import OpenAI

import failtrace

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
TASK = "What do 4 office chairs cost?"
PRICES = {"office chair": 150, "office desk": 420}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "unit_price",
            "description": 'Look up the price of one item, such as "office desk".',
            "parameters": {
                "type": "object",
                "properties": {"item": {"type": "string"}},
                "required": ["item"],
            },
        },
    }
]

failtrace.instrument()
client = OpenAI()


@failtrace.tool
def unit_price(item: str) -> str:
    return f"{PRICES[item]} USD"


@failtrace.agent("buyer")
def buy(task: str) -> str:
    messages = [
        {"role": "system", "content": "You are the buyer. Look up the unit price and report it."},
        {"role": "user", "content": task},
    ]
    while True:
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            price = unit_price(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": price})


@failtrace.agent("accountant")
def add_up(task: str, report: str) -> str:
    messages = [
        {"role": "system", "content": "You are the accountant. State the total."},
        {"role": "user", "content": task},
        {"role": "user", "content": report},
    ]
    return client.chat.completions.create(model=MODEL, messages=messages).choices[0].message.content


with failtrace.run("quote", task=TASK, expected="600 USD") as run:
    total = add_up(TASK, buy(TASK))
    run.answer(total)
print(total)
