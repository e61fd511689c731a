"""`pytest --failtrace`, and the `failtrace_recording` marker.

pytest imports this wherever failtrace is installed, so the rest is imported only when it is used.
"""

import pytest

MARKER = "failtrace_recording"
RECORD_OPTION = "--failtrace-record"
NOTE_PROPERTY = "failtrace.recording"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("failtrace").addoption(
        "--failtrace",
        action="store_true",
        help="Trace each test's agents, and say who made it fail, when and why. "
        "FAILTRACE_DB, FAILTRACE_METHOD and FAILTRACE_MODEL apply.",
    )
    parser.getgroup("failtrace").addoption(
        RECORD_OPTION,
        action="store_true",
        help=f"Run the tests marked {MARKER} live, and write their recordings anew.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(file, stub_tools=(), live_tools=(), ignore=()): answer the test's model and tool calls"
        " from an exported trace, until one differs.",
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    if any(item.get_closest_marker(MARKER) for item in session.items):
        from failtrace.app.pytest_plugin.replaying import Replaying

        session.config.pluginmanager.register(Replaying(session.config), "failtrace-replaying")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """From the reports, because xdist runs the tests in other processes."""
    notes = [
        f"{report.nodeid}: {value}"
        for reports in terminalreporter.stats.values()
        for report in reports
        for name, value in getattr(report, "user_properties", ())
        if name == NOTE_PROPERTY
    ]
    if notes:
        terminalreporter.section("failtrace recordings")
        terminalreporter.line("\n".join(notes))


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
