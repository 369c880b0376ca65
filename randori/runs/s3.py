"""The S3 file system of a mirror, which needs the `s3` extra."""

import botocore.exceptions
import s3fs

MAX_REQUEST_ATTEMPTS = 2
_CREDENTIALS_HINT = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


class MirrorS3FileSystem(s3fs.S3FileSystem):  # type: ignore[misc]
    """An S3 client that creates no bucket, and fails within seconds if the server is down.

    A run waits for its last copy, and the default retries of s3fs and botocore multiply to 25.
    """

    cachable = False  # A cached instance would keep the credentials that it first read.
    retries = 1

    def __init__(self) -> None:
        retry_options = {"mode": "standard", "total_max_attempts": MAX_REQUEST_ATTEMPTS}
        super().__init__(use_listings_cache=False, config_kwargs={"retries": retry_options})

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        """Does nothing: S3 has no directories, and s3fs would create a missing bucket."""


def get_error_hint(error: Exception) -> str | None:
    """Returns the remedy for an exception that s3fs or botocore has raised, if one is known."""
    match error:
        case botocore.exceptions.NoCredentialsError():
            return f"set {_CREDENTIALS_HINT}"
        case FileNotFoundError() if "NoSuchBucket" in str(error.__cause__):
            return "correct the bucket's name, or create the bucket"
        case PermissionError():
            return f"check {_CREDENTIALS_HINT}, and the key's permissions on the bucket"
        case botocore.exceptions.ConnectionError() | botocore.exceptions.HTTPClientError():
            return "check the network and AWS_ENDPOINT_URL"
    return None
