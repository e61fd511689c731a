"""Classic AutoGen: `ConversableAgent` and `GroupChat`, from the distribution `autogen`.

An agent keeps its own list of reply functions from the moment that it is made. So the methods that
those functions call are wrapped, and agents made before `instrument` are traced too.
"""

from functools import partial

import autogen

from failtrace_instrumentation.patching import Patches


def install(patches: Patches) -> None:
    if not hasattr(autogen, "ConversableAgent"):
        return  # Another package of that name.
    from autogen.events.agent_events import TerminationEvent

    from failtrace_instrumentation.adapters.classic import chats, models, tools, turns

    agent, group = autogen.ConversableAgent, autogen.GroupChat
    executors = tools.Executors(patches)
    for name in ("initiate_chat", "initiate_chats"):
        patches.wrap(agent, name, chats.initiate)
        patches.wrap(agent, f"a_{name}", chats.initiate_async)
    patches.wrap(TerminationEvent, "__init__", chats.note_ending)
    patches.wrap(group, "_auto_select_speaker", chats.select_speaker)
    patches.wrap(group, "a_auto_select_speaker", chats.select_speaker_async)
    patches.wrap(agent, "generate_reply", partial(turns.reply, executors))
    patches.wrap(agent, "a_generate_reply", partial(turns.reply_async, executors))
    patches.wrap(autogen.OpenAIWrapper, "create", models.create)
    patches.wrap(agent, "execute_function", tools.execute)
    patches.wrap(agent, "a_execute_function", tools.execute_async)
    patches.wrap(agent, "execute_code_blocks", tools.execute_code_itself)
