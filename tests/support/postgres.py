"""A PostgreSQL server of the tests' own, so that they may stop it and never touch anyone's data."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import lacks_program

# The server ends when its input does, so it cannot outlive a test run that is killed.
# SIGQUIT is PostgreSQL's immediate shutdown: to a client, and on the next start, it is a crash.
SUPERVISOR = 'exec 3<&0; "$@" & server=$!; (read -r _ <&3; kill -QUIT $server) & wait $server'
START_SECONDS = 30


def find_programs():
    """The directory of the server's programs, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), reverse=True)
    program = shutil.which("postgres") or next(iter(debian), None)
    return program and Path(program).resolve().parent


class Server:
    def __init__(self, programs, directory, fsync):
        self._fsync = fsync
        self._programs = programs
        self._directory = directory
        self._process = None
        self._numbers = count()
        self._password = os.urandom(16).hex()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]

        self._as_owner = {"cwd": directory}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            shutil.chown(directory, "nobody")
            self._as_owner |= {"user": "nobody", "extra_groups": []}
        password_file = directory / "password"
        password_file.write_text(self._password)
        password_file.chmod(0o644)
        options = ["--username=tests", "--auth=password", "--pwfile=password", "--encoding=UTF8"]
        subprocess.run(
            [programs / "initdb", "--pgdata=data", "--no-locale", "--no-sync", *options],
            check=True,
            stdout=subprocess.DEVNULL,
            **self._as_owner,
        )

    def start(self):
        """Return once the server answers. It may be running already."""
        if self._process is not None:
            return
        log = self._directory / "server.log"
        # No TCP but loopback, and no Unix socket.
        options = [
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
            "-k",
            "",
            *["-F"] * (not self._fsync),
        ]
        with log.open("w") as output:
            self._process = subprocess.Popen(
                ["sh", "-c", SUPERVISOR, "sh", self._programs / "postgres", *options],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self._as_owner,
            )
        give_up = time.monotonic() + START_SECONDS
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > give_up:
                self.stop()
                raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
            time.sleep(0.02)

    def stop(self):
        process, self._process = self._process, None
        if process is not None:
            process.communicate(b"\n")

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://tests:{self._password}@127.0.0.1:{self._port}/{database}"

    def _answers(self):
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def running_server(*, fsync=False):
    programs = find_programs()
    if programs is None:
        lacks_program(
            "PostgreSQL's server is not installed: no `postgres` on the PATH or in /usr/lib/postgresql"
        )
    # Another user cannot reach pytest's own temporary directories.
    with tempfile.TemporaryDirectory(prefix="grapharc-postgres-") as directory:
        server = Server(programs, Path(directory), fsync)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with running_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database."""
    postgres_server.start()
    return postgres_server.new_database()
