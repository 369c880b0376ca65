"""User-defined Python code: identified by its digest, stored in the run, and executed if trusted.

A class in a file has the pinned target `FILE.py@DIGEST:Class`. DIGEST is that of the file's source
or, if the file imports local modules, that of a manifest which lists the digest of every source.
Code is trusted once this user has named it in a command, so a run from another user cannot execute
code by itself.
"""

import contextlib
import hashlib
import importlib.util
import inspect
import pkgutil
import re
import types
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from randori.core import source_packages, user_directories
from randori.core.builtin_classes import BUILTIN_CLASS_PATHS
from randori.core.errors import RandoriError
from randori.core.local_imports import SourceSet, collect_sources, read_source

MANIFEST_SUFFIX = ".manifest"
# The relative path of a source or a manifest. It cannot name a file outside its directory.
STORED_NAME_PATTERN = rf"(?:[^/\\.]+/)*[^/\\]+\.py(?:\{MANIFEST_SUFFIX})?"
_PINNED_TARGET = re.compile(
    r"(?P<file_name>[^/\\]+\.py)@(?P<digest>[0-9a-f]{32}):(?P<class_name>\w+)"
)
# Matches `key=value` where the value can name a module (`module:Id`), a URL or a file.
_EXTERNAL_REFERENCE = re.compile(r":|[=,(][/~]|\.\./|(file|filename|path|dir|directory)=")

_sources: dict[str, str] = {}  # Sources and manifests, by digest.
_source_paths: dict[str, Path] = {}  # By digest, for the files that this process has pinned.
_trust_scopes: list[bool] = []  # One entry for each trust scope. Any true entry trusts all code.


class _Manifest(msgspec.Struct):
    """A `SourceSet`, with a digest in place of each source. It is stored as JSON."""

    digests: dict[str, str]
    local_names: list[str]


class UserCodeError(Exception):
    """An exception in user-defined code. Unlike a `RandoriError`, it is shown with a traceback."""


@contextlib.contextmanager
def wrap_user_errors(name: str) -> Iterator[None]:
    """Re-raise an exception in the block as a `UserCodeError` that names its source, `name`."""
    try:
        yield
    except RandoriError:
        raise
    except Exception as error:
        raise UserCodeError(restore_source_paths(f"{name} raised {error!r}")) from error


def restore_source_paths(text: str) -> str:
    """Return `text` with the user's own files in place of the cached copies that were executed."""
    directories = {digest: path.parent for digest, path in _source_paths.items()}
    return source_packages.replace_cached_paths(text, directories)


@contextlib.contextmanager
def open_trust_scope(is_trusted: bool = True) -> Iterator[None]:
    """Within the block, trust the code of every run if `is_trusted` is true."""
    _trust_scopes.append(is_trusted)
    try:
        yield
    finally:
        _trust_scopes.remove(is_trusted)


def trust_everything() -> None:
    """Trust the code of every run until the process exits."""
    _trust_scopes.append(True)


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def _get_marker_path(digest: str) -> Path:
    """Return the path of the empty file whose existence marks `digest` as trusted."""
    return user_directories.get_trust_directory() / digest


def _mark_digest_trusted(digest: str) -> None:
    marker_path = _get_marker_path(digest)
    marker_path.parent.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def mark_trusted(text: str) -> None:
    """Record that this user has typed `text`, which an untrusted run must not supply by itself."""
    _mark_digest_trusted(_compute_digest(text))


def is_marked_trusted(text: str) -> bool:
    return _is_digest_trusted(_compute_digest(text))


def _is_digest_trusted(digest: str) -> bool:
    return any(_trust_scopes) or _get_marker_path(digest).exists()


def _require_trusted_digest(digest: str, description: str) -> None:
    if not _is_digest_trusted(digest):
        raise RandoriError(
            f"this run uses Python code that is new to you, {description}; "
            "read it, then give --trust-code (in Python, trust_code=True)"
        )


def find_external_references(value: object, key: str) -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the text of each string in `value` that can name code or a file."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from find_external_references(item, f"{key}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from find_external_references(item, key)
    elif isinstance(value, str) and _EXTERNAL_REFERENCE.search(f"{key}={value}".lower()):
        yield key, value


def require_trusted_value(key: str, text: str) -> None:
    """Raise `RandoriError` unless this user has given `text` as the value of a setting."""
    if not is_marked_trusted(text):
        raise RandoriError(
            f"this run sets {key}={text!r}, which can name code, a file or a server that is new "
            "to you; check it, then give --trust-code (in Python, trust_code=True)"
        )


def register_sources(code: Mapping[str, str]) -> None:
    """Register a run's sources, given by file name. Registering does not make them trusted."""
    _sources.update({_compute_digest(text): text for text in code.values()})


def _get_source(file_name: str, digest: str) -> str:
    if digest not in _sources:
        raise RandoriError(
            f"the run's copy of {file_name} is missing or has been edited; restore the original"
        )
    return _sources[digest]


def _get_source_set(file_name: str, digest: str) -> SourceSet:
    """Return the registered sources of the pinned file `FILE_NAME@DIGEST`."""
    text = _get_source(file_name, digest)
    try:
        manifest = msgspec.json.decode(text, type=_Manifest)
    except msgspec.DecodeError:  # It is the source of a file with no local imports.
        return SourceSet({file_name: text}, [])
    has_valid_names = all(re.fullmatch(STORED_NAME_PATTERN, name) for name in manifest.digests)
    if not (has_valid_names and file_name in manifest.digests):
        raise RandoriError(f"the run's {file_name}{MANIFEST_SUFFIX} lists invalid file names")
    sources = {name: _get_source(name, manifest.digests[name]) for name in manifest.digests}
    return SourceSet(sources, manifest.local_names)


def get_pinned_sources(targets: list[str]) -> dict[str, str]:
    """Return the sources and manifests of the pinned targets among `targets`, by file name."""
    code: dict[str, str] = {}
    for pinned in filter(None, map(_PINNED_TARGET.fullmatch, targets)):
        file_name, digest, _ = pinned.groups()
        texts = _get_source_set(file_name, digest).sources
        if len(texts) > 1:
            texts[file_name + MANIFEST_SUFFIX] = _sources[digest]
        for name, text in texts.items():
            if code.setdefault(name, text) != text:
                raise RandoriError(f"two different files are both called {name}; rename one")
    return code


def _load_module(file_name: str, digest: str) -> types.ModuleType:
    """Execute a registered source, once per process. The caller must have checked its trust."""
    source_set = _get_source_set(file_name, digest)
    with wrap_user_errors(file_name):
        return source_packages.import_source(digest, source_set, file_name)


def is_file_target(target: str) -> bool:
    return target.endswith(".py") or ".py:" in target


def _find_file_target(target: str) -> str | None:
    """Convert `module.Class` to `PATH.py:Class`, if the module is one file and not installed."""
    module_name, _, class_name = target.replace(":", ".").rpartition(".")
    if not module_name.isidentifier():
        return None
    file_name = f"{module_name}.py"
    spec = importlib.util.find_spec(module_name) if module_name != "__main__" else None
    path = Path(spec.origin if spec and spec.origin else file_name)
    is_user_file = path.is_file() and path.name == file_name and "site-packages" not in path.parts
    return f"{path}:{class_name}" if is_user_file else None


def _split_file_target(target: str) -> tuple[Path, str]:
    """Return the path in `PATH.py[:Class]`, and the class name, which may be empty."""
    stem, separator, class_name = target.rpartition(".py:")
    if not separator:
        return Path(target).expanduser(), ""
    return Path(f"{stem}.py").expanduser(), class_name


def _list_class_names(module: types.ModuleType, base: type) -> list[str]:
    """List the subclasses of `base` that `module` defines, or else imports from local modules."""
    module_names = {
        name: cls.__module__
        for name, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, base) and cls.__module__.partition(".")[0] == module.__package__
    }
    defined_names = [name for name in module_names if module_names[name] == module.__name__]
    return defined_names or list(module_names)


def _select_class_name(module: types.ModuleType, path: Path, class_name: str, base: type) -> str:
    """Validate `class_name`. If it is empty, select the module's only subclass of `base`."""
    candidates = _list_class_names(module, base)
    if class_name in candidates:
        return class_name
    if not class_name and len(candidates) == 1:
        return candidates[0]
    hint = "it has none"
    if candidates:
        hint = f"it has {', '.join(candidates)}; name one as {path}:NAME"
    raise RandoriError(f"{path} must define {class_name or 'one class'}, a {base.__name__}: {hint}")


def pin_target(target: str, base: type) -> str:
    """Trust a subclass of `base` that the user has named, and return the target to store."""
    if target in BUILTIN_CLASS_PATHS or _PINNED_TARGET.fullmatch(target):
        return target
    file_target = target if is_file_target(target) else _find_file_target(target)
    if file_target is None:  # A class in a package is stored as its import path.
        mark_trusted(target)
        return target
    path, class_name = _split_file_target(file_target)
    digest = _pin_file(path)
    module = _load_module(path.name, digest)
    return f"{path.name}@{digest}:{_select_class_name(module, path, class_name, base)}"


def _pin_file(path: Path) -> str:
    """Register and trust a file that the user has named, and return its digest.

    The digest covers the local modules that the file imports.
    """
    sources, local_names = collect_sources(path.name, read_source(path), path.parent)
    register_sources(sources)
    text = sources[path.name]
    if len(sources) > 1:
        digests = {name: _compute_digest(source) for name, source in sources.items()}
        text = msgspec.json.format(msgspec.json.encode(_Manifest(digests, local_names))).decode()
        register_sources({path.name + MANIFEST_SUFFIX: text})
    digest = _compute_digest(text)
    _mark_digest_trusted(digest)
    _source_paths[digest] = path
    return digest


def defines_subclass(file_target: str, base: type) -> bool:
    """Whether `PATH.py[:Class]`, which the user has named, can select a subclass of `base`."""
    path, class_name = _split_file_target(file_target)
    candidates = _list_class_names(_load_module(path.name, _pin_file(path)), base)
    return class_name in candidates if class_name else bool(candidates)


def unpin_target(target: str) -> str:
    """Return `PATH.py:Class` for a target that this process has pinned, or else `target`."""
    pinned = _PINNED_TARGET.fullmatch(target)
    if pinned and (path := _source_paths.get(pinned["digest"])):
        return f"{path.with_name(pinned['file_name'])}:{pinned['class_name']}"
    return target


def resolve_target(target: str) -> object:
    """Import the object that `target` names. It must be built in or trusted."""
    if target in BUILTIN_CLASS_PATHS:
        return pkgutil.resolve_name(BUILTIN_CLASS_PATHS[target])
    if pinned := _PINNED_TARGET.fullmatch(target):
        file_name, digest, class_name = pinned.groups()
        _require_trusted_digest(digest, f"code/{file_name} and any files that it imports")
        return getattr(_load_module(file_name, digest), class_name)
    _require_trusted_digest(_compute_digest(target), target)
    return pkgutil.resolve_name(target)
