"""Counts the keys that an orderly restart of gunicorn leaves in doubt at the gateway.

Usage: python benches/gunicorn_restart.py CANONHOST RESTART [GUNICORN_OPTION...]

That Python must have gunicorn. RESTART is one of:
  hup          SIGHUP
  term         SIGTERM, and then a new start
  term-socket  The same, on a listening socket that outlives gunicorn, as with systemd's socket activation

The variable KEYS sets how many keys are sent. There are always ten restarts.
"""

import collections
import http.client
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

KEYS = int(os.environ.get("KEYS", "10000"))
KEYS_BETWEEN_RESTARTS = KEYS // 10
CLIENTS = 8


def application(environ, start_response):
    """Notes each key that reaches it."""
    environ["wsgi.input"].read()
    with open(os.environ["REACHED"], "a") as reached:
        reached.write(environ["HTTP_IDEMPOTENCY_KEY"] + "\n")
    start_response("201 Created", [("Content-Length", "2")])
    return [b"{}"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def stop(process):
    process.terminate()
    process.wait()


class Gunicorn:
    def __init__(self, restart, options, reached):
        self.how, self.options, self.reached, self.port = restart, options, reached, free_port()
        self.listener = socket.create_server(("127.0.0.1", self.port)) if restart == "term-socket" else None
        self.start()

    def start(self):
        inherited = [self.listener.fileno()] if self.listener else []
        address = f"fd://{inherited[0]}" if inherited else f"127.0.0.1:{self.port}"
        command = [sys.executable, "-B", "-m", "gunicorn", "gunicorn_restart:application", "--bind", address]
        command += ["--workers", "2", "--no-control-socket", "--log-level", "error", *self.options]
        environment = os.environ | {"REACHED": str(self.reached)}
        self.process = subprocess.Popen(command, cwd=Path(__file__).parent, env=environment, pass_fds=inherited)

    def restart(self):
        if self.how == "hup":
            self.process.send_signal(signal.SIGHUP)
        else:
            stop(self.process)
            self.start()


def start_gateway(binary, folder, service_port, cleanup):
    port, admin_port = free_port(), free_port()
    environment = os.environ | {
        "CANONHOST_DATABASE_URL": f"sqlite://{folder}/ledger.db",
        "CANONHOST_LISTEN": f"127.0.0.1:{port}",
        "CANONHOST_ADMIN_LISTEN": f"127.0.0.1:{admin_port}",
        "CANONHOST_ADMIN_URL": f"http://127.0.0.1:{admin_port}",
        "CANONHOST_ADMIN_TOKEN": secrets.token_hex(24),
        "CANONHOST_HASH_KEYS": "bench:" + secrets.token_hex(32),
    }
    quietly = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    upstream = ["--upstream", f"http://127.0.0.1:{service_port}", "--api-key-header", "X-Api-Key"]
    subprocess.run([binary, "init", folder / "api", *upstream], check=True, **quietly)
    cleanup.callback(stop, subprocess.Popen([binary, "serve"], **quietly))
    for _ in range(100):
        if subprocess.run([binary, "apply", folder / "api"], check=False, **quietly).returncode == 0:
            return port
        time.sleep(0.2)
    sys.exit("the gateway did not start")


def send_keys(port, keys, verdicts):
    """Retries each key for as long as the gateway says that nothing ran."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for key in keys:
        while True:
            connection.request("POST", "/pay", b"{}", {"X-Api-Key": "alice", "Idempotency-Key": key})
            response = connection.getresponse()
            response.read()
            verdict = response.getheader("Canonhost-Problem", str(response.status))
            if verdict != "unavailable":
                break
            time.sleep(0.05)
        verdicts[key] = verdict


def main(binary, restart, *options):
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        service = Gunicorn(restart, options, folder / "reached")
        cleanup.callback(lambda: stop(service.process))
        port = start_gateway(binary, folder, service.port, cleanup)
        keys, verdicts = [f"key-{number}" for number in range(KEYS)], {}
        restart_at = range(KEYS_BETWEEN_RESTARTS // 2, KEYS, KEYS_BETWEEN_RESTARTS)
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(send_keys, port, keys[first::CLIENTS], verdicts) for first in range(CLIENTS)]
            for count in restart_at:
                while len(verdicts) < count and not any(client.done() for client in clients):
                    time.sleep(0.01)
                service.restart()
            for client in clients:
                client.result()
        reached = collections.Counter((folder / "reached").read_text().split())
    in_doubt = [key for key, verdict in verdicts.items() if verdict != "201"]
    print(
        f"{KEYS} keys, {len(restart_at)} restarts: {len(in_doubt)} in doubt, "
        f"of which {sum(key in reached for key in in_doubt)} reached the application; "
        f"{sum(count > 1 for count in reached.values())} ran twice"
    )


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("hup", "term", "term-socket"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
