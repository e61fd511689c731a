"""Runs vercel_program.mjs against the scripted model."""

import os
import subprocess
import sys
from pathlib import Path

import harness
from model_server import ModelServer

with ModelServer(harness.script) as server:
    # Node looks for packages beside the program, and one that is read from standard input is "here".
    subprocess.run(
        ["node", "--input-type=module", "-", Path(sys.argv[1]).resolve(), harness.INSTRUMENTOR, harness.TASK],
        input=Path(__file__).with_name("vercel_program.mjs").read_bytes(),
        cwd=Path(sys.prefix).parent / "vercel",
        env=os.environ | server.env,
        check=True,
    )
