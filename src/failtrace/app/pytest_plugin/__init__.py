"""`pytest --failtrace`. pytest imports this wherever failtrace is installed, so it only adds the option."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("failtrace").addoption(
        "--failtrace",
        action="store_true",
        help="Trace each test's agents, and say who made it fail, when and why. "
        "FAILTRACE_DB, FAILTRACE_METHOD and FAILTRACE_MODEL apply.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, for one that calls `failtrace.instrument()` would fix the endpoint."""
    if not getattr(early_config.known_args_namespace, "failtrace", False):
        return
    from failtrace.app.environment import database_location, settings_from_environment
    from failtrace.app.pytest_plugin.blaming import Blamer
    from failtrace.app.pytest_plugin.recording import Recorder
    from failtrace.core.errors import FailtraceError
    from failtrace_attributor.attribution import Attributor

    try:
        location, settings = database_location(), settings_from_environment()
        Attributor(settings).check()
        recorder = Recorder(location, service=early_config.rootpath.name)
    except FailtraceError as error:
        raise pytest.UsageError(f"--failtrace: {error}") from None
    early_config.add_cleanup(recorder.close)
    early_config.pluginmanager.register(recorder, "failtrace-recorder")
    early_config.pluginmanager.register(Blamer(location, settings), "failtrace-blamer")
