"""Lists the TCP ports on which this machine listens, where the system tells (Linux)."""

from contextlib import suppress

_LISTENING = "0A"


def listening_sockets() -> list[tuple[int, str]]:
    """Return each port with its socket, named as the links in `/proc/PID/fd` name it. A new server has a new one."""
    sockets = []
    for table in ("/proc/net/tcp6", "/proc/net/tcp"):
        with suppress(OSError), open(table) as rows:
            for row in map(str.split, rows):
                if row[3] == _LISTENING:
                    sockets.append((int(row[1].rpartition(":")[2], 16), f"socket:[{row[9]}]"))
    return sockets
