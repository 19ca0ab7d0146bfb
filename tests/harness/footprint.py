"""What a running curfew holds: memory, descriptors, BPF objects and the entries of its tables."""

import array
import contextlib
import ctypes
import errno
import json
import os
import re
import subprocess
from pathlib import Path

from .process import wait_until

PASSING_TABLES = ["records", "processes", "receive_calls", "forecasts", "routes"]

_libbpf = ctypes.CDLL("libbpf.so.1")


def bpf_objects(pid):
    """The (type, id) of each program, map and link that a process holds."""
    found = set()
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            found.update(re.findall(r"^(prog|map|link)_id:\s+(\d+)", descriptor.read_text(), re.M))
    return found


def _open(kind, number):
    return getattr(_libbpf, f"bpf_{kind}_get_fd_by_id")(int(number))


def exists(bpf_object):
    if (descriptor := _open(*bpf_object)) >= 0:
        os.close(descriptor)
    return descriptor >= 0


def wait_freed(objects):
    for bpf_object in objects:
        wait_until(lambda: not exists(bpf_object), f"{bpf_object} to be freed")


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def status_number(pid, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Table:
    """One of curfew's hash maps. It is open only during a call, so this keeps nothing alive."""

    def __init__(self, description):
        self.description = description
        self.evicts = description["type"] == "lru_hash"

    @contextlib.contextmanager
    def _opened(self):
        descriptor = _open("map", self.description["id"])
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def __len__(self):
        # The kernel starts again when the last key has gone, so some keys come twice.
        key, keys = ctypes.create_string_buffer(self.description["bytes_key"]), set()
        with self._opened() as descriptor:
            while not _libbpf.bpf_map_get_next_key(descriptor, key if keys else None, key):
                keys.add(key.raw)
        return len(keys)

    @contextlib.contextmanager
    def full(self):
        """For a while, blank entries take all the room. Their keys are no pid's or socket's."""
        room, key_size = self.description["max_entries"], self.description["bytes_key"]
        keys = array.array({4: "I", 8: "Q"}[key_size])
        keys.extend(range(2 ** (8 * key_size) - room, 2 ** (8 * key_size)))
        keys, count = keys.tobytes(), ctypes.c_uint32(room)
        with self._opened() as descriptor:
            error = _libbpf.bpf_map_update_batch(
                descriptor, keys, bytes(room * self.description["bytes_value"]),
                ctypes.byref(count), None)
        if error not in (0, -errno.E2BIG):
            raise OSError(-error, f"cannot fill {self.description['name']}")
        yield
        with self._opened() as descriptor:
            _libbpf.bpf_map_delete_batch(descriptor, keys, ctypes.byref(count), None)


def tables(pid):
    """The hash maps that a process holds, by name."""
    listing = subprocess.run(["bpftool", "--json", "map", "show"], stdout=subprocess.PIPE).stdout
    held = bpf_objects(pid)
    return {entry["name"]: Table(entry) for entry in json.loads(listing)
            if ("map", str(entry.get("id"))) in held and entry["type"].endswith("hash")}


def holdings(pid):
    """What must not grow as connections, processes and policies come and go."""
    held = tables(pid)
    return {"descriptors": descriptors(pid), **{name: len(held[name]) for name in PASSING_TABLES}}


def wait_no_more_than(before, pid):
    """With its descriptors, curfew has let go of every namespace, and of old policies' maps."""
    def excess():
        return {name: held for name, held in holdings(pid).items() if held > before[name]}

    try:
        wait_until(lambda: not excess(), "curfew to let go", pause=0.2)
    except TimeoutError:
        raise AssertionError(f"curfew still holds {excess()}, up from {before}") from None


def wait_forgotten(pid):
    records = tables(pid)["records"]
    wait_until(lambda: not len(records), "every socket to be forgotten")


@contextlib.contextmanager
def leaving_nothing(curfew):
    """Stops curfew after the block, and waits for all that it held to go."""
    yield curfew
    held = bpf_objects(curfew.process.pid)
    curfew.stop()
    if curfew.socket and curfew.socket.exists():
        raise AssertionError(f"{curfew.socket} was left behind")
    wait_freed(held)
