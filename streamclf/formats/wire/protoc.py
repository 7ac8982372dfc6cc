"""Compiles Protobuf source text into descriptors, with protoc in a child process."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.type import money_pb2

from streamclf.errors import BadInput

_TIMEOUT_SECONDS = 30
# A name comes from the registry and becomes a path, so no part of it may be `..` or an option.
_FILE_NAME = re.compile(r"(\w[\w .+-]*/)*\w[\w .+-]*", re.ASCII)
# Registries print a map as a repeated message with this option, and protoc refuses to read that.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_MAP_ENTRY_STAND_IN = "option no_standard_descriptor_accessor = true;"
_ERROR_LINE = re.compile(r"^(?!WARNING|[IW]\d{4} |.*: warning: ).+", re.MULTILINE)
_META = "confluent/meta.proto"
# Confluent's registry has these files built in, so producers do not register them.
_CONFLUENT_FILES = {
    "confluent/type/decimal.proto": "package confluent.type; message Decimal {}",
    "confluent/type/variant.proto": "package confluent.type; message Variant {}",
    _META: """package confluent; import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
          string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}
_COMMAND = [sys.executable, "-P", "-m", "grpc_tools.protoc"]
_INCLUDES = [f"-I{files('grpc_tools') / '_proto'}", f"-Igoogle/type={Path(money_pb2.__file__).parent}"]


def compile_sources(sources: Mapping[str, str], descriptors: Iterable[Any]) -> dict[str, Any]:
    """Return the descriptor of each source, by file name. Sources may import each other and `descriptors`."""
    if not all(map(_FILE_NAME.fullmatch, sources)):
        raise BadInput("a reference's name is not a relative path")
    texts = {name: f'syntax = "proto3"; {text}' for name, text in _CONFLUENT_FILES.items()}
    texts |= {name: _as_protoc_reads_it(text) for name, text in sources.items()}
    try:
        with tempfile.TemporaryDirectory(prefix="streamclf-") as name:
            compiled = _run_protoc(Path(name), texts, list(sources), descriptors)
    except subprocess.TimeoutExpired:
        raise BadInput(f"its Protobuf source takes over {_TIMEOUT_SECONDS} seconds to compile") from None
    except OSError as error:
        raise BadInput(f"its Protobuf source cannot be compiled in a temporary folder: {error}") from None
    for file in compiled:
        for _, _, message in message_types(file.message_type):
            if message.options.no_standard_descriptor_accessor:
                message.options.map_entry = True
    return {file.name: file for file in compiled}


def message_types(messages: Iterable[Any], scope: str = "") -> Iterator[tuple[tuple[int, ...], str, Any]]:
    """Yield each message type, nested ones included, after its message indexes and its full name."""
    for index, message in enumerate(messages):
        name = f"{scope}.{message.name}".lstrip(".")
        yield (index,), name, message
        for indexes, nested_name, nested in message_types(message.nested_type, name):
            yield (index, *indexes), nested_name, nested


def _as_protoc_reads_it(text: str) -> str:
    # Confluent's parser knows its own options without an import.
    if re.search(r"\(\.?confluent\.\w+_meta\)", text) and _META not in text:
        text += f'\nimport "{_META}";'
    return _MAP_ENTRY.sub(_MAP_ENTRY_STAND_IN, text)


def _run_protoc(folder: Path, texts: Mapping[str, str], inputs: list[str], descriptors: Iterable[Any]) -> Any:
    for name, text in texts.items():
        (folder / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "sources" / name).write_text(text, "utf-8")
    (folder / "in").write_bytes(FileDescriptorSet(file=descriptors).SerializeToString())
    options = ["-I.", *_INCLUDES, "--descriptor_set_in=../in", "--descriptor_set_out=../out"]
    run = subprocess.run(
        [*_COMMAND, *options, *inputs], cwd=folder / "sources", capture_output=True, timeout=_TIMEOUT_SECONDS
    )
    if run.returncode:
        error = _ERROR_LINE.search(run.stderr.decode(errors="replace"))
        raise BadInput(
            f"its Protobuf source does not compile: {error[0][:200] if error else 'protoc failed'}"
        )
    return FileDescriptorSet.FromString((folder / "out").read_bytes()).file
