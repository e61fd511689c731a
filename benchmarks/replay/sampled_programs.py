"""Four LangGraph programs of any length, on a scripted model that is sampled and errs in prose alone.

Each passes on a finding: a supplier is cleared, or is not. Every agent writes it anew, in Markdown and in
other words. One agent often turns it round, and any other does so now and then. No value changes with it.
"""

from functools import partial
from typing import TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import failtrace
from benchmarks.replay.in_process import Function, FunctionModel

TASK = "Go through the supplier's file, and say whether we may sign."
FINDINGS = {
    True: ["nothing stands in the way of signing", "the file gives no cause for concern", "we can go ahead"],
    False: ["we had better hold off", "the file leaves too much open", "signing now would be unwise"],
}
REMARKS = [
    "The references were easy to reach, and spoke freely.",
    "Their insurer has confirmed the cover in writing.",
    "A few pages of the annex are hard to read.",
    "The delivery terms follow the usual pattern of the trade.",
    "Purchasing would like to hear from us soon.",
    "The site visit was brief, but nobody was evasive.",
    "Their accounts were filed on time.",
]
OTHER_SLIPS = 0.1
"""Expected in one run, from all agents but the weak one."""
REPAIRS = 0.1
"""How often a reviewer catches a finding that was turned round."""


class Model:
    def __init__(self, random, slip_rate):
        self.random, self.slip_rate = random, slip_rate
        self.writers, self.weak = [], None
        self.slips = []
        """The replies that turned the finding round, since it was last put right."""

    def __call__(self, messages):
        random, name = self.random, messages[0].text.split()[-1]
        if name.startswith("researcher") and messages[-1].type != "tool":
            topic = random.choice(["insurance", "references", "accounts"])
            return AIMessage("", tool_calls=[{"name": "archive", "args": {"topic": topic}, "id": "call"}])
        was_cleared = cleared = is_cleared(messages[1].text)
        if cleared:
            cleared = random.random() >= (
                self.slip_rate if name == self.weak else OTHER_SLIPS / len(self.writers)
            )
        elif name.startswith("reviewer") and random.random() < REPAIRS:
            cleared, self.slips = True, []
        remarks = "\n".join(f"- {remark}" for remark in random.sample(REMARKS, 3))
        opening = random.choice(["On balance", "All things considered", "As I read it"])
        reply = f"### Notes\n\n{remarks}\n\n{opening}, **{random.choice(FINDINGS[cleared])}**."
        if was_cleared and not cleared:
            self.slips.append((name, reply))
        return reply


def is_cleared(text):
    return not any(words in text for words in FINDINGS[False])


@tool
def archive(topic: str) -> str:
    """Read a part of the supplier's file."""
    return f"The papers on {topic} are complete and in order."


def _in_a_row(names, after=()):
    return {name: (names[number - 1],) if number else tuple(after) for number, name in enumerate(names)}


def relay(steps):
    """Each agent hears the one before it."""
    return _in_a_row([f"clerk_{_letters(number)}" for number in range(steps - 1)])


def research(steps):
    """Each agent calls a tool before it writes."""
    return _in_a_row([f"researcher_{_letters(number)}" for number in range(max(3, (steps - 1) // 3))])


def branches(steps):
    """Three branches run in parallel, and an editor joins them."""
    length, reads = max(3, (steps - 2) // 3), {}
    for desk in ("legal", "finance", "safety"):
        reads |= _in_a_row([f"{desk}_{_letters(number)}" for number in range(length)])
    return reads | {"editor": tuple(list(reads)[length - 1 :: length])}


def reviewed(steps):
    """A relay with two reviewers, who sometimes repair the mistake. So the chance falls in stages."""
    names = list(relay(steps))
    names[len(names) // 2], names[-2] = "reviewer_a", "reviewer_b"
    return _in_a_row(names)


PROGRAMS = {program.__name__: program for program in (relay, research, branches, reviewed)}


def build(reads, script):
    """`reads` names each agent, and those whose notes it gets."""
    model, graph = (
        FunctionModel(reply=script),
        StateGraph(TypedDict("Notes", dict.fromkeys(reads, AIMessage))),
    )
    script.writers = list(reads)
    script.weak = script.random.choice(script.writers)

    def agent(name, state):
        notes = "\n\n".join(state[source].text for source in reads[name])
        seen = [("system", f"You are {name}"), ("human", f"{TASK}\n\n{notes}")]
        while (reply := model.invoke(seen)).tool_calls:
            seen += [reply, archive.invoke(reply.tool_calls[0])]
        return {name: reply}

    for name, sources in reads.items():
        graph.add_node(name, partial(agent, name)).add_edge(list(sources) or START, name)
    team = graph.compile()

    def main():
        script.slips = []
        with failtrace.run(task=TASK) as run:
            run.answer(answer := team.invoke({}, {"recursion_limit": 100})[script.writers[-1]].text)
            if is_cleared(answer):
                run.succeed()
            else:
                run.fail("a sound supplier was turned down")

    return Function(main)


def _letters(number):
    return chr(97 + number // 26) + chr(97 + number % 26)
