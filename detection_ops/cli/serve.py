"""Usage: detection-ops serve dispatcher --trusted_network [--port 5050] [--work_dir DIR]
       detection-ops serve worker --trusted_network --dispatcher HOST:PORT

Starts a part of TensorFlow's tf.data service, prints its address and runs until it is stopped.
Pass the dispatcher's address to data.load(..., service=ADDRESS).

The service has no authentication and listens on all network interfaces. Whoever can reach its
ports can run code and read files as this user. So it starts only with --trusted_network.
"""

import signal
import socket
import sys
import time
from typing import Any

from absl import flags

from detection_ops import tensorflow_io
from detection_ops.cli import options, quiet
from detection_ops.data import addresses
from detection_ops.errors import UsageError

_ONLY_FOR = {"work_dir": "dispatcher", "dispatcher": "worker"}
_DISPATCHER_PORT = 5050


def define(values: flags.FlagValues) -> None:
    port = f"The port; 0 is any free one. By default {_DISPATCHER_PORT}, and 0 for a worker."
    options.add(values, "integer", {"port": port}, lower_bound=0, upper_bound=65535)
    texts = {
        "host": "The name by which trainers reach this machine. It does not limit where the service"
        " listens. By default this machine's name, or localhost if the dispatcher is there.",
        "dispatcher": "For a worker: the dispatcher's address.",
        "work_dir": "For a dispatcher: a folder for its journal, so that it survives a restart.",
    }
    options.add(values, "string", texts)
    trust = "Confirms that everyone who can reach this machine may run code as this user."
    options.add(values, "bool", {"trusted_network": trust}, default=False)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if arguments not in (["dispatcher"], ["worker"]):
        raise UsageError("Say what to start: detection-ops serve dispatcher, or serve worker.")
    [role] = arguments
    for name, owner in _ONLY_FOR.items():
        if values[name].present and role != owner:
            raise UsageError(f"--{name} applies only to a {owner}.")
    if role == "worker" and not values.dispatcher:
        raise UsageError("A worker needs its dispatcher: --dispatcher HOST:PORT")
    dispatcher = addresses.parse(values.dispatcher, "--dispatcher") if role == "worker" else None
    port = values.port if values.port is not None else 0 if dispatcher else _DISPATCHER_PORT
    is_local = dispatcher is not None and dispatcher.host in ("localhost", "127.0.0.1", "::1")
    host = values.host or ("localhost" if is_local else socket.gethostname())
    if not values.trusted_network:
        raise UsageError(
            f"The {role} has no authentication, and TensorFlow has it listen on all network "
            "interfaces. Whoever can reach it can run code as this user. If a firewall "
            "keeps others out, pass --trusted_network."
        )
    if dispatcher is not None and not dispatcher.answers():
        print(f"Waiting for the dispatcher at {dispatcher}.", file=sys.stderr, flush=True)
        dispatcher.wait(float("inf"))

    quiet.import_tensorflow()
    from detection_ops import _tf_compat

    server = _start(dispatcher, host, port, values.work_dir)
    received: list[int] = []  # Setting an `Event` takes a lock that the interrupted code may hold.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, _: received.append(number))
    print(f"grpc://{host}:{_tf_compat.bound_port(server)}", flush=True)
    while not received:
        time.sleep(0.2)
    return 0


def _start(dispatcher: addresses.Address | None, host: str, port: int, work_dir: str | None) -> Any:
    import tensorflow as tf

    service = tf.data.experimental.service
    if tensorflow_io.load():  # For records or a journal on s3://.
        tensorflow_io.keep_exit_status()
    try:
        if dispatcher is None:
            journal = {"work_dir": work_dir, "fault_tolerant_mode": True} if work_dir else {}
            return service.DispatchServer(service.DispatcherConfig(port, **journal))
        address = f"{host}:%port%"
        return service.WorkerServer(service.WorkerConfig(dispatcher.location, address, port))
    except (RuntimeError, tf.errors.OpError) as error:
        cause = quiet.get_tensorflow_message(error) or error
        folder = ", and can --work_dir be written" if work_dir else ""
        raise UsageError(f"Cannot start on port {port} ({cause}). Is it free{folder}?") from None
