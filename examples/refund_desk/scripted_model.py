"""Stands in for a model, so that the tutorial needs no key: python scripted_model.py PORT

It words each reply anew. Unless it is told to check the policy's exceptions, it overlooks them the first
time, and after that in two replies of five.
"""

import json
import random
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain

dice = random.Random(1)
lapses = chain([True], iter(lambda: dice.random() < 0.4, None))


def orders(prompt, chat, result):
    if result is None:
        return "find_order", {"number": re.search(r"\d{4}", chat)[0]}
    order = json.loads(result)
    state = "has been opened" if order["opened"] else "is still sealed"
    opening = dice.choice(["I found it", "Here it is"])
    return f"{opening}: the **{order['item']}** cost {order['paid']} and {state}."


def policy(prompt, chat, result):
    if result is None:
        return "read_policy", {}
    opening = dice.choice(["By our returns policy", "As I read the policy", "Under the policy"])
    if "still sealed" in chat:
        return f"{opening}, a sealed item is **refunded in full**."
    if re.search("leak|broken", chat) and ("exceptions" in prompt or not next(lapses)):
        return f"{opening}, the item is faulty, so **the fee is waived**."
    return f"{opening}, the item was opened, so **the restocking fee applies**."


def billing(prompt, chat, result):
    dollars = float(re.search(r"cost \$([\d.]+)", chat)[1]) * (0.85 if "fee applies" in chat else 1)
    if result is None:
        return "issue_refund", {"number": re.search(r"\d{4}", chat)[0], "dollars": round(dollars, 2)}
    return f"{dice.choice(['Sorry for the trouble', 'All done'])}. We have refunded **${dollars:.2f}**."


def reply_to(messages):
    prompt, last = messages[0]["content"], messages[-1]
    agent = next(each for each in (orders, policy, billing) if f"the {each.__name__} agent" in prompt)
    chat = "\n".join(message["content"] or "" for message in messages[1:])
    reply = agent(prompt, chat, last["content"] if last["role"] == "tool" else None)
    if isinstance(reply, str):
        return {"finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
    function = {"name": reply[0], "arguments": json.dumps(reply[1])}
    call = {"id": f"call_{dice.getrandbits(64):x}", "type": "function", "function": function}
    return {"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"index": 0, **reply_to(request["messages"])}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "scripted", "model": "scripted", "choices": [choice]}).encode())

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), ChatCompletions).serve_forever()
