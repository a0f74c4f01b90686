import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import gridtide
from gridtide._binary import binary

BEGINNING = datetime(2024, 1, 1, tzinfo=UTC)
SALES = "SELECT shop, count(*) AS orders, sum(price) AS total, max(at) AS last FROM {} [RANGE 5m STEP 1m] GROUP BY shop"


def orders(seconds):
    return [{"at": BEGINNING + timedelta(seconds=s), "shop": f"0{s % 3}", "price": s % 7 + 0.5} for s in seconds]


def command(*arguments):
    return subprocess.run([binary(), *arguments], check=True, capture_output=True, text=True).stdout


class Running:
    def __init__(self, folder):
        self.listing = json.loads((folder / "cluster.json").read_text())
        self.first_server = self.listing["server"].split(",")[0]

    def kill(self, address):
        os.kill(next(node["pid"] for node in self.listing["nodes"] if node["address"] == address), signal.SIGKILL)


@contextmanager
def started(folder: Path, *flags):
    with subprocess.Popen([binary(), "cluster", "--data", folder, "--port", "0", *flags]) as launcher:
        try:
            deadline = time.monotonic() + 60
            while not (folder / "cluster.json").exists():
                assert launcher.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield Running(folder)
        finally:
            launcher.send_signal(signal.SIGINT)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster")) as running:
        yield running.first_server


@pytest.fixture
def cluster(server):
    with gridtide.connect(server) as connected:
        yield connected
