"""Parses the command line and runs one command."""

import argparse
import sys
from typing import NoReturn

import pysme
from pysme._cli import bench, check, info, run
from pysme._machine import environment_problem


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _parser() -> _Parser:
    parser = _Parser(prog="pysme", description="Fast matrix products for NumPy.")
    parser.add_argument("--version", action="version", version=pysme.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in (("info", info), ("bench", bench), ("check", check), ("run", run)):
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        if module is not run:
            command.add_argument("--json", action="store_true", help="print JSON instead")
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def _parse(parser: _Parser, words: list[str]) -> argparse.Namespace:
    """What follows a script's name is the script's own, and argparse would drop a `--` of it."""
    names = [place for place, word in enumerate(words) if not word.startswith("-")]
    if words[:1] != ["run"] or len(names) < 2:
        return parser.parse_args(words)
    options = parser.parse_args(words[: names[1] + 1])
    options.arguments = words[names[1] + 1 :]
    return options


def main() -> int:
    parser = _parser()
    if problem := environment_problem():
        parser.error(problem)
    options = _parse(parser, sys.argv[1:])
    if options.command is run.run:
        return int(options.command(options))
    try:
        return int(options.command(options))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except ModuleNotFoundError as error:
        print(f"pysme: this needs {error.name}; install pysme's [bench] extra.", file=sys.stderr)
    except (RuntimeError, MemoryError, OSError) as error:
        print(f"pysme: {error}", file=sys.stderr)
    return 1
