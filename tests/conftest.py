import os

import pytest
from hypothesis import HealthCheck, settings

# Set before any framework is imported, and inherited by every program that a test starts.
os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    TRACELOOP_TELEMETRY="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
)
for name in list(os.environ):
    if name.startswith(
        ("FAILTRACE_", "OTEL_", "OPENAI_API", "OPENAI_BASE", "AZURE_OPENAI_", "ANTHROPIC_", "GEMINI_")
    ):
        del os.environ[name]

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Store tests run on both engines, and the PostgreSQL half needs a server."""
    for item in items:
        if hasattr(item, "callspec") and "postgres" in item.callspec.id:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def private_data_directory(tmp_path_factory, monkeypatch):
    """No test touches the user's own database."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
