"""Reading a secret, which is given in a setting or in a file that its `_file` twin names."""

from pathlib import Path

from pydantic import SecretStr

from streamclf.errors import StreamclfError


def reveal(given: SecretStr | None, file: Path | None, setting: str) -> str | None:
    if file:
        return read_secret(file, f"{setting}_file")
    return given.get_secret_value() if given else None


def read_secret(file: Path, setting: str) -> str:
    """Return a file's secret, without the byte order mark and last line break that an editor adds."""
    try:
        secret = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise StreamclfError(f"cannot read {setting} {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StreamclfError(f"{setting} {file} is not UTF-8 text") from None
    if not secret:
        raise StreamclfError(f"{setting} {file} is empty")
    return secret
