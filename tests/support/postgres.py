"""A real PostgreSQL server on loopback, with its data in a temporary folder."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.cli import eventually, free_port
from tests.support.needs import missing


def postgres_programs():
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    folders = on_path + sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    if not folders:
        missing("needs PostgreSQL's server programs; .ci/run installs them")
    return folders[0]


class Postgres:
    def __enter__(self):
        self._programs = postgres_programs()
        self._folder = Path(tempfile.mkdtemp(prefix="failtrace-postgres-"))
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._options["user"] = "nobody"
        self.port = free_port()
        initdb = [self._programs / "initdb", "-D", "data", "-U", "failtrace", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-sync", "--locale=C"], check=True, **self._options)
        self.start()
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._process = subprocess.Popen(
            [self._programs / "postgres", "-D", "data", *address], **self._options
        )
        self.pid = self._process.pid
        eventually(self._is_ready)

    def crash(self):
        """No checkpoint is written, so the next start must recover from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        import psycopg

        url, name = f"postgresql://failtrace@127.0.0.1:{self.port}/postgres", f"test_{secrets.token_hex(4)}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def _is_ready(self):
        assert self._process.poll() is None, "PostgreSQL did not start"
        probe = [self._programs / "pg_isready", "-h", "127.0.0.1", "-p", str(self.port), "-U", "failtrace"]
        return subprocess.run(probe, **self._options).returncode == 0
