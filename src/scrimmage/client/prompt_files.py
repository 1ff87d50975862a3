"""A language model's prompts may come from files. Only the client reads them."""

from pathlib import Path

from scrimmage.shared.contracts.arguments import arguments_of, name_of, with_arguments
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.runs import MAX_NAME


def with_prompts(policy: str) -> str | dict[str, str]:
    """An entrant for `llm:NAME(template_file=...,system_file=...)`, with the files' texts."""
    arguments = arguments_of(policy)
    if not (keys := [key for key in ("template", "system") if f"{key}_file" in arguments]):
        return policy
    for key in keys:
        if key in arguments:
            raise ScrimmageError("bad_arguments", f"Give {key} or {key}_file, and not both.")
        arguments[key] = _read(Path(str(arguments.pop(f"{key}_file"))).expanduser())
    if len(whole := with_arguments(name_of(policy), arguments)) > MAX_NAME:
        message = (
            f"With its prompts, {policy} is {len(whole):,} characters. The most is {MAX_NAME:,}."
        )
        raise ScrimmageError("bad_arguments", message)
    return {"policy": whole, "name": policy}


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except OSError as error:
        cause = error.strerror
    except UnicodeDecodeError:
        cause = "it is not UTF-8"
    raise ScrimmageError("unreadable_file", f"Cannot read the prompt {path}: {cause}.")
