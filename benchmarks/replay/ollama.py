"""Samples a model that Ollama serves, token by token, and keeps each next-token distribution.

Every reply is an independent sample, as the server's own would be. But a prefix that has come before costs
nothing, so thousands of short replies fit on one core.
"""

import json
import math
from itertools import accumulate
from urllib.request import Request, urlopen

TEMPERATURE, TOP_K, TOP_P = 0.9, 20, 0.9
_END = "<|im_end|>"
_ROLES = {"human": "user", "ai": "assistant", "system": "system"}


class Sampler:
    def __init__(self, url, model, cache, random):
        self._url, self._model, self._cache, self._random = url, model, cache, random
        lines = cache.read_text().splitlines() if cache.exists() else []
        self._known = dict(map(json.loads, lines))

    def __call__(self, messages, tokens, length):
        """As a grammar would, this holds the reply to at most `length` of these tokens."""
        turns = (f"<|im_start|>{_ROLES[message.type]}\n{message.text}{_END}\n" for message in messages)
        prompt, reply = "".join(turns) + "<|im_start|>assistant\n", []
        while len(reply) < length:
            options = self._next_tokens(prompt + "".join(reply))
            # After the first token, any other stands for the end of the reply.
            options = options if reply else [each for each in options if each[0] in tokens] or options
            if (token := self._draw(options)) not in tokens:
                break
            reply.append(token)
        return "".join(reply)

    def _draw(self, logprobs):
        sums = list(accumulate(math.exp(logprob / TEMPERATURE) for _, logprob in logprobs))
        kept = 1 + sum(each < TOP_P * sums[-1] for each in sums)
        return self._random.choices(logprobs[:kept], cum_weights=sums[:kept])[0][0]

    def _next_tokens(self, text):
        # Ollama reports nothing if it draws the end of the turn itself, which a high temperature makes rare.
        options = {"num_predict": 1, "temperature": 100, "top_k": 1000, "top_p": 1, "stop": []}
        body = {"model": self._model, "prompt": text, "raw": True, "stream": False, "options": options}
        body |= {"logprobs": True, "top_logprobs": TOP_K}
        while text not in self._known:
            with urlopen(Request(f"{self._url}/api/generate", json.dumps(body).encode())) as response:
                for drawn in json.load(response).get("logprobs", [])[:1]:
                    self._known[text] = [(each["token"], each["logprob"]) for each in drawn["top_logprobs"]]
                    with self._cache.open("a") as file:
                        print(json.dumps([text, self._known[text]]), file=file)
        return self._known[text]
