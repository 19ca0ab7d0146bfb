"""Debian's Prometheus in a sandbox, made-up history for it, and reading /metrics."""

import http.client
import json
import re
import struct
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from .curfew import flags
from .paths import CURFEW
from .process import PATIENCE, wait_until

METRICS_PORT = 9464
STALE = struct.pack("<Q", 0x7FF0000000000002)  # what Prometheus stores when a series vanishes


def request(sandbox, port, path, body=None, timeout=PATIENCE):
    """Returns the status and the body."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        with sandbox.entered():
            connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Page:
    """One scrape of a daemon."""

    def __init__(self, sandbox, port=METRICS_PORT):
        status, self.bytes = request(sandbox, port, "/metrics")
        if status != 200:
            raise RuntimeError(f"/metrics answered {status}")

    def samples(self, name, **wanted):
        """The labels and the value of each sample that has the wanted labels."""
        found = []
        for text, value in re.findall(rf"(?m)^{name}(\{{.*\}})? (\S+)$", self.bytes.decode()):
            labels = {key: json.loads(quoted, strict=False)
                      for key, quoted in re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', text)}
            if all(labels.get(key) == str(label) for key, label in wanted.items()):
                found.append((labels, float(value)))
        return found

    def total(self, name, **wanted):
        return sum(value for _, value in self.samples(name, **wanted))


def _varint(number):
    low, high = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(high) if high else bytes([low])


def _field(number, payload):
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


def encode_samples(samples):
    """Pairs of a Unix time and a value, or STALE, in remote write's protobuf."""
    return b"".join(
        _field(2, b"\x09" + (value if value is STALE else struct.pack("<d", value))
               + b"\x10" + _varint(round(when * 1000))) for when, value in samples)


def encode_series(name, labels, samples):
    pairs = sorted({"__name__": name, **labels}.items())
    return _field(1, b"".join(_field(1, _field(1, key.encode()) + _field(2, str(value).encode()))
                              for key, value in pairs) + samples)


class Prometheus:
    """Scrapes `targets`, and takes history through `write`."""

    PORT = 9090

    def __init__(self, sandbox, targets=(), interval="250ms", prefix=""):
        self._sandbox, self._prefix = sandbox, prefix
        self.url = f"http://127.0.0.1:{self.PORT}{prefix}"
        directory = Path(tempfile.mkdtemp(dir=sandbox.directory))
        (directory / "config.yml").write_text(json.dumps({"scrape_configs": [{
            "job_name": "curfew", "scrape_interval": interval,
            "static_configs": [{"targets": list(targets)}]}]}))
        self.process = sandbox.spawn(
            "prometheus", f"--config.file={directory}/config.yml",
            f"--storage.tsdb.path={directory}/data", f"--web.listen-address=127.0.0.1:{self.PORT}",
            f"--web.external-url={self.url}", "--web.enable-remote-write-receiver",
            cgroup="prometheus")
        self.process.stderr.wait_for("Server is ready")

    def query(self, expression):
        """The labels and the value of each series."""
        path = f"{self._prefix}/api/v1/query?{urlencode({'query': expression})}"
        answer = json.loads(request(self._sandbox, self.PORT, path)[1])
        return [(row["metric"], float(row["value"][1])) for row in answer["data"]["result"]]

    def wait_scraped(self, hosts):
        """Wait until so many daemons have been scraped after this call."""
        fresh = f"timestamp(curfew_uptime_seconds) > {time.time()}"
        wait_until(lambda: len(self.query(fresh)) >= hosts, "the scrapes", pause=0.1)

    def write(self, series):
        """Store what `encode_series` made. No sample may be an hour older than the newest."""
        message = b"".join(series)
        one_snappy_literal = _varint(len(message)) + struct.pack("<BI", 0xFC, len(message) - 1)
        status, body = request(self._sandbox, self.PORT, f"{self._prefix}/api/v1/write",
                               one_snappy_literal + message, timeout=300)
        if status != 204:
            raise RuntimeError(f"Prometheus refused the history: {body}")

    def audit(self, since, timeout=PATIENCE, **options):
        """The JSON of `curfew audit --prometheus`."""
        arguments = flags(**{"prometheus": self.url, "since": since, "json": True} | options)
        process = self._sandbox.spawn(CURFEW, "audit", *arguments)
        if process.finish(timeout):
            raise RuntimeError(f"audit gave {process.status}: {process.stderr.text}")
        return json.loads(process.stdout.text)
