"""A real S3-compatible server, SeaweedFS, on loopback, that a test may kill and start again."""

import os
import subprocess
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from tests.support.redis_server import free_port
from tests.support.tools import need
from tests.support.waiting import until

_KEY, _SECRET = "evalq", "an-s3-secret-for-tests"
_PARTS = ("master", "volume", "filer", "s3")


class S3Server:
    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self._ports = {f"{p}.port{kind}": free_port() for p in _PARTS for kind in ("", ".grpc")}
        url = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            # With these, no client reads this machine's files or asks a metadata service.
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        session = Session()
        for name, value in (("config_file", os.devnull), ("defaults_mode", "legacy")):
            session.set_config_variable(name, value)
        session.set_credentials(_KEY, _SECRET)
        self.client = session.create_client("s3", "us-east-1", endpoint_url=url)
        self._command = [need("weed"), "server", "-s3", "-dir=.", "-s3.port.iceberg=0"]
        self._command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        self._command += ["-master.raftHashicorp", "-master.volumeSizeLimitMB=1024"]
        self._command += [f"-{name}={port}" for name, port in self._ports.items()]
        self.start()

    def start(self):
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._folder, env=self.env, stdout=log, stderr=log
            )
        until(self._takes_writes)

    def kill(self):
        self.process.kill()
        self.process.wait()
        for port in self._ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def keys(self, bucket, suffix):
        listed = self.client.list_objects_v2(Bucket=bucket)["Contents"]
        return [each["Key"] for each in listed if each["Key"].endswith(suffix)]

    def _takes_writes(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()[-2000:]
        try:
            return self.client.put_object(Bucket="evalq", Key="up", Body=b"x" * 2000)
        except (BotoCoreError, ClientError):
            return False
