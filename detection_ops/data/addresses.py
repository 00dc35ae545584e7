"""The address of a tf.data service dispatcher."""

import socket
import time
import urllib.parse
from typing import NamedTuple

from detection_ops.errors import UsageError


class Address(NamedTuple):
    protocol: str
    location: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.protocol}://{self.location}"

    def answers(self) -> bool:
        try:
            socket.create_connection((self.host, self.port), timeout=5).close()
        except OSError:
            return False
        return True

    def wait(self, seconds: float) -> None:
        """Gives a dispatcher time to start. TensorFlow itself would wait silently for an hour."""
        deadline = time.monotonic() + seconds
        while not self.answers():
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"No dispatcher answered at {self} within {seconds:g} s. Check the address, "
                    'or start one with "detection-ops serve dispatcher --trusted_network".'
                )
            time.sleep(0.2)


def parse(text: str, name: str) -> Address:
    """Reads "host:port" or "grpc://host:port". `name` is the argument's, for an error."""
    try:
        parts = urllib.parse.urlsplit(text if "://" in str(text) else f"grpc://{text}")
        if parts.hostname and parts.port:
            return Address(parts.scheme, parts.netloc, parts.hostname, parts.port)
    except ValueError:
        pass
    raise UsageError(
        f'{name} must be a dispatcher\'s address, such as "grpc://host:5050". Received: {text!r}'
    )
