"""A classic AutoGen group chat: a buyer looks up a price, and an accountant works out the total.

    failtrace run -- python examples/classic_group_chat.py

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
It needs the `autogen` distribution, which cannot share an environment with ag2 1.x.
"""

import os

from autogen import ConversableAgent, GroupChat, GroupChatManager, LLMConfig, register_function

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
TASK = "What do 4 office chairs cost?"
PRICES = {"office chair": 150, "office desk": 420}


def unit_price(item: str) -> str:
    """Look up the price of one item, such as "office desk"."""
    return f"{PRICES[item]} USD"


model = LLMConfig({"model": MODEL, "api_key": os.environ.get("OPENAI_API_KEY")})
customer = ConversableAgent("customer", human_input_mode="NEVER")
buyer = ConversableAgent(
    "buyer", "You are the buyer. Look up the unit price and report it.", llm_config=model
)
accountant = ConversableAgent("accountant", "You are the accountant. State the total.", llm_config=model)
register_function(unit_price, caller=buyer, executor=customer, description=unit_price.__doc__)

chat = GroupChat([customer, buyer, accountant], messages=[], max_round=10)
manager = GroupChatManager(
    chat, llm_config=model, is_termination_msg=lambda message: message.get("name") == "accountant"
)

customer.initiate_chat(manager, message=TASK, silent=True)
print(chat.messages[-1]["content"])
