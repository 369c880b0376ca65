"""Go game records in SGF: parsing, writing, and loading as a training corpus."""

import warnings

# A docstring in sgfmill 1.1 has an invalid escape sequence, which Python reports on stderr
# wherever the installer has not byte-compiled the package.
with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
    import sgfmill.sgf_grammar  # noqa: F401
