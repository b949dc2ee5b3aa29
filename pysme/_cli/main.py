"""Parses the command line and runs one command."""

import argparse
import importlib
import sys
from typing import NoReturn

import pysme
from pysme._cli import run
from pysme._machine import environment_problem


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _parser(words: list[str]) -> _Parser:
    parser = _Parser(prog="pysme", description="Fast matrix products for NumPy.")
    parser.add_argument("--version", action="version", version=pysme.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A program should not wait for what the other commands import.
    for name in ["run"] if words[:1] == ["run"] else ["info", "bench", "check", "tune", "run"]:
        module = importlib.import_module(f"pysme._cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        if module is not run:
            command.add_argument("--json", action="store_true", help="print JSON instead")
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def _parse(parser: _Parser, words: list[str]) -> argparse.Namespace:
    count = 1 + run.own_words(words[1:]) if words[:1] == ["run"] else len(words)
    options = parser.parse_args(words[:count])
    options.arguments = words[count:]
    return options


def main() -> int:
    parser = _parser(sys.argv[1:])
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
