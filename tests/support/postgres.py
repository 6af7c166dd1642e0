"""A PostgreSQL cluster of its own, in a temporary folder, on a free loopback port."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.mosquitto import free_port


class Postgres:
    def __init__(self, initdb, durable=False):
        self._programs, self._durable = Path(initdb).resolve().parent, durable
        # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.port = free_port()

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if self._durable else 'off'}"
        self._run("pg_ctl", "-w", "-o", options, "-l", self._folder / "log", "start")

    def kill(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make and remove than a database."""
        name, url = f"centre_{secrets.token_hex(4)}", f"postgresql://permway@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="permway-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "permway", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)
