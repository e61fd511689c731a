#!/usr/bin/env bash
# A small real chat model for llama.cpp, so that the judge methods are tested against a real server.
set -euo pipefail

model="$TEST_TOOLS/judge-model.gguf"
[[ -f "$model" ]] && exit 0

work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
uv venv --quiet "$work/venv"
uv pip install --quiet --python "$work/venv" 'gguf>=0.17' 'huggingface-hub>=0.30' 'numpy>=1.26' 'safetensors>=0.5'
HF_HUB_DISABLE_TELEMETRY=1 "$work/venv/bin/python" .ci/setup.d/judge_model.py "$work/model" "$work/model.gguf"
mv "$work/model.gguf" "$model"
