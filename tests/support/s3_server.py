"""A real S3-compatible server, SeaweedFS, on loopback, that a test may kill and start again."""

import os
import subprocess

from tests.support.redis_server import free_port
from tests.support.tools import need

KEY, SECRET = "evalq", "an-s3-secret-for-tests"
# With these, no AWS client reads this machine's files or asks a metadata service.
SEALED = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def own_ports():
    """Flags for the servers inside it, so that two can run at once."""
    parts = ("master", "volume", "filer")
    flags = [f"-{part}.port{kind}={free_port()}" for part in parts for kind in ("", ".grpc")]
    return [*flags, f"-s3.port.grpc={free_port()}"]


class S3Server:
    def __init__(self, folder):
        folder.mkdir()
        self._folder, port = folder, free_port()
        self.env = SEALED | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        self._command = [need("weed"), "server", "-s3", f"-s3.port={port}", *own_ports()]
        self._command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-dir=."]
        self._command += [
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=0",
            "-master.raftHashicorp",
        ]
        self.start()

    def start(self):
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._folder, env=self.env, stdout=log, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()
