"""`--bisect` on a real model's own mistake. The model is tiny, so a grammar gives it two choices."""

from itertools import count

import pytest
from openai import OpenAI

import failtrace
from benchmarks.replay.in_process import Function, bisected
from failtrace.core.run import Outcome
from tests.support.llama import llama_server

pytestmark = pytest.mark.slow


def test_the_step_at_which_a_real_model_chose_wrongly_is_proven():
    seeds = count()

    def ask(agent, question, **settings):
        @failtrace.agent(agent)
        def turn():
            messages = [{"role": "system", "content": agent}, {"role": "user", "content": question}]
            reply = client.chat.completions.create(
                model="smollm2", messages=messages, max_tokens=2, seed=next(seeds), **settings
            )
            return reply.choices[0].message.content

        return turn()

    def main():
        with failtrace.run(task="Which costs less: tea at 3, or wine at 9?", expected="tea") as run:
            ask("greeter", "Say hello.")
            choices = {"grammar": 'root ::= "tea" | "wine"', "top_k": 0, "top_p": 1, "min_p": 0}
            choice = ask(
                "chooser", "Tea is 3, wine is 9. Which costs less?", temperature=3, extra_body=choices
            )
            ask("closer", "Say goodbye.")
            run.answer(choice)

    with llama_server(256, slots=3) as url, OpenAI(base_url=url, api_key="none") as client:
        program = Function(main)
        runs = (program.record() for _ in range(30))
        failed = next(each for each in runs if each.run.outcome is Outcome.FAILED)
        proven = bisected(program, failed)["proven"]

    assert (failed.run.step(proven).agent, failed.run.step(proven).content) == ("chooser", "wine")
