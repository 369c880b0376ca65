"""A real S3 server, SeaweedFS, on loopback. Start it inside `hosts.isolate_network`."""

import contextlib
import json
import subprocess

from tests.helpers import wait_until

ENDPOINT_URL = "http://127.0.0.1:8333"
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key"
BUCKET_NAME = "runs"

_SERVER_OPTIONS = (
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-master.telemetry=false",
    "-master.peers=none",  # It skips the election of a leader.
    "-master.volumeSizeLimitMB=16",
    "-volume.max=32",
    "-volume.minFreeSpace=0",
    "-filer.localSocket=filer.sock",
    "-s3",
    "-s3.config=identities.json",
    "-s3.localSocket=s3.sock",
)


class S3Server:
    """A server with one bucket, and one key that may also create buckets."""

    def __init__(self, directory):
        import s3fs  # It is optional, and the tests that need it skip without it.

        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (directory / "identities.json").write_text(json.dumps({"identities": [identity]}))
        self._process = subprocess.Popen(
            ["weed", f"-logdir={directory}", "server", f"-dir={directory}", *_SERVER_OPTIONS],
            cwd=directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.client = s3fs.S3FileSystem(
            key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=ENDPOINT_URL, use_listings_cache=False
        )

    def create_bucket(self):
        """Waits until the server accepts requests, and creates the bucket."""

        def try_create_bucket():
            with contextlib.suppress(Exception):
                self.client.makedirs(BUCKET_NAME, exist_ok=True)
                return True

        wait_until(try_create_bucket)

    def kill(self):
        self._process.kill()
        self._process.wait()
