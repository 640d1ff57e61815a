"""The `gfnoma` command. Each public module here is a subcommand, with a function `command`.

A subcommand imports heavy libraries inside that function, so that `--help` stays fast.
"""

import codecs
import importlib
import importlib.util
import io
import pkgutil
import sys
import warnings
from collections.abc import Sequence

from gfnoma_baselines.cli._arguments import merge_repeated_options
from gfnoma_baselines.cli._overrides import print_setting_warnings
from gfnoma_env import InputError

_EXTRA_MODULES = ("tyro", "rich", "torch", "safetensors", "filelock", "matplotlib", "scipy")
_ASCII_SYMBOLS = str.maketrans({"µ": "u", "±": "+/-", "×": "x", "−": "-", "–": "-", "…": "..."})


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand. Invalid input exits with a one-line message and a non-zero status.

    Args:
        arguments: The command line without the program name; by default `sys.argv[1:]`.
    """
    if missing := [name for name in _EXTRA_MODULES if not importlib.util.find_spec(name)]:
        sys.exit(
            f"gfnoma needs the baselines extra ({missing[0]} is missing). Install it with "
            'pip install "gfnoma-env[baselines]", or in a clone: pip install ".[baselines]"'
        )
    import tyro

    codecs.register_error("gfnoma_ascii", _replace_unencodable)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="gfnoma_ascii")
    commands = {
        module.name: importlib.import_module(f"{__name__}.{module.name}").command
        for module in pkgutil.iter_modules(__path__)
        if not module.name.startswith("_")
    }
    arguments = sys.argv[1:] if arguments is None else arguments
    default_format, warnings.formatwarning = warnings.formatwarning, _format_warning
    try:
        if arguments and arguments[0] in commands:
            arguments = merge_repeated_options(commands[arguments[0]], arguments)
        with print_setting_warnings():
            tyro.extras.subcommand_cli_from_dict(
                commands,
                prog="gfnoma",
                description="Train, evaluate and compare grant-free NOMA baselines.",
                args=arguments,
                config=(tyro.conf.FlagCreatePairsOff,),
            )
    except (InputError, OSError) as error:
        sys.exit(f"gfnoma: {error}")
    except KeyboardInterrupt:
        print("gfnoma: interrupted. Saved results and checkpoints are intact.", file=sys.stderr)
        sys.exit(130)
    finally:
        warnings.formatwarning = default_format


def _replace_unencodable(error: UnicodeError) -> tuple[str, int]:
    """Codec error handler: substitute an ASCII equivalent, or else a backslash escape."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_ASCII_SYMBOLS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _format_warning(message: Warning | str, *_: object, **__: object) -> str:
    return f"gfnoma: warning: {' '.join(str(message).split())}\n"
