"""Records the code, files and servers that the user names, and checks those of a resumed run."""

from randori.conf.overrides import SettingValues
from randori.core import user_code
from randori.runs.config import ConfigDict, check_no_credentials, flatten_config
from randori.runs.mirror import MirrorStore

# A resumed run sends data to these, so a run directory from someone else must not choose them.
_DESTINATION_KEYS = ("mirror", "redis.url", "ray.address")
# `instantiate_config` checks the strings in these before it passes them to a constructor.
_CONSTRUCTOR_SECTIONS = ("env.", "network.", "algorithm.", "stages.")


def trust_values(values: SettingValues) -> None:
    """Mark as trusted each module, file and server that the user's `values` name."""
    for key, value in values.items():
        if key in _DESTINATION_KEYS:
            texts = [value] if value else []
        else:
            texts = [text for _, text in user_code.find_external_references(value, key)]
        for text in texts:
            if key != "redis.url":  # `RedisSettings` rejects a password with a more specific hint.
                check_no_credentials(key, text)
            if key in _DESTINATION_KEYS or key.startswith(_CONSTRUCTOR_SECTIONS):
                user_code.mark_trusted(text)
    mirror = values.get("mirror")
    if mirror and "://" not in mirror.removeprefix("file://"):  # A run stores the absolute path.
        user_code.mark_trusted(MirrorStore(mirror).absolute_url)


def require_trusted_destinations(config_dict: ConfigDict) -> None:
    settings = dict(flatten_config(config_dict))
    for key in _DESTINATION_KEYS:
        if destination := settings[key]:
            check_no_credentials(key, destination)
            user_code.require_trusted_value(key, destination)
