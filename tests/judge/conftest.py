import pytest

from failtrace_attributor.judge import circuit_breaker, client


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    # Long enough that a slow machine cannot end a pause, or the scout's lead, in the middle of a test.
    monkeypatch.setattr(circuit_breaker, "FIRST_PAUSE", 600)
    monkeypatch.setattr(circuit_breaker, "HEAD_START", 600)
