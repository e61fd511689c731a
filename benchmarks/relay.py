"""A judge command that passes prompts through files, for a model that has no API.

    python relay.py FOLDER

Writes stdin to FOLDER/NAME.prompt, waits for FOLDER/NAME.reply, and prints it. The name is a hash of the
prompt: it says nothing of the case, and a prompt that was answered before is answered at once.
"""

import hashlib
import os
import sys
import time
from pathlib import Path


def main(folder):
    prompt, parent = sys.stdin.buffer.read(), os.getppid()
    name = folder / hashlib.sha256(prompt).hexdigest()[:10]
    reply = name.with_suffix(".reply")
    if not reply.exists():
        # Renamed into place, so that no reader sees half a prompt.
        unfinished = name.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(prompt)
        unfinished.replace(name.with_suffix(".prompt"))
    while not reply.exists():
        if os.getppid() != parent:
            sys.exit("the benchmark has ended")
        time.sleep(0.5)
    sys.stdout.buffer.write(reply.read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
