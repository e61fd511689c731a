#!/usr/bin/env bash
# Classic AutoGen needs openai<3, so it cannot share an environment with ag2 1.x.
set -euo pipefail
uv venv --quiet --allow-existing "$TEST_TOOLS/classic"
uv pip install --quiet --python "$TEST_TOOLS/classic" 'autogen[openai]>=0.14,<0.15' pytest --editable .
