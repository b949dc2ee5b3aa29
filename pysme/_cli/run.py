"""Run a program as `python` would, with its dense linear algebra on pysme."""

import argparse
import atexit
import builtins
import contextlib
import importlib.machinery
import importlib.util
import linecache
import os
import pkgutil
import runpy
import sys
import textwrap
import types
from pathlib import Path

import pysme


def script(path: str) -> str:
    if not os.path.exists(path):
        is_module = path.isidentifier() and importlib.util.find_spec(path)
        hint = f"; to run the module of that name, use -m {path}" if is_module else ""
        raise argparse.ArgumentTypeError(f"there is no file {path}{hint}")
    if (finder := pkgutil.get_importer(path)) and not finder.find_spec("__main__"):
        raise argparse.ArgumentTypeError(f"{path} is no script, and holds no __main__.py")
    return path


def _writable(path: str) -> Path:
    """The program may change its folder, and a mistake should not show only at its end."""
    found = Path(path).absolute()
    if found.is_dir() or not os.access(found if found.exists() else found.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to {path}")
    return found


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reproducible", action="store_true", help="the same bits on every machine"
    )
    parser.add_argument("--report", action="store_true", help="end with what pysme took and left")
    parser.add_argument(
        "--report-json", type=_writable, metavar="FILE", help="write that to a file"
    )
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("-m", dest="module", help="run a module")
    program.add_argument("-c", dest="code", help="run this code")
    program.add_argument("script", type=script, nargs="?", help="with its arguments after it")


def own_words(words: list[str]) -> int:
    """How many are for pysme. argparse would drop a `--` from the program's own."""
    for place, word in enumerate(words):
        if words[place - 1 : place] == ["--report-json"]:
            continue
        if word in ("-m", "-c"):
            return place + 2
        if not word.startswith("-") or word[:2] in ("-m", "-c"):
            return place + 1
    return len(words)


def _load(path: str, main: types.ModuleType) -> tuple[types.CodeType | None, str]:
    """The code, and the folder in which it finds its own modules."""
    path = os.path.join(os.getcwd(), path)
    finder = pkgutil.get_importer(path)
    if finder and (spec := finder.find_spec("__main__")):
        vars(main).update(
            __file__=spec.origin,
            __loader__=spec.loader,
            __spec__=spec,
            __package__="",
            __cached__=spec.cached,
        )
        return spec.loader.get_code("__main__"), path  # type: ignore[union-attr]

    folder = os.path.dirname(os.path.realpath(path))
    vars(main).update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        main.__loader__ = compiled = importlib.machinery.SourcelessFileLoader("__main__", path)
        return compiled.get_code("__main__"), folder
    main.__loader__ = source = importlib.machinery.SourceFileLoader("__main__", path)
    return source.source_to_code(source.get_data(path), path), folder


def _compile_command(text: str) -> types.CodeType:
    """From 3.13 on Python shows its lines in tracebacks, and from 3.14 on it may be indented."""
    source = textwrap.dedent(text) if sys.version_info >= (3, 14) else text
    code = compile(source, "<string>", "exec", dont_inherit=True)
    if register := getattr(linecache, "_register_code", None):
        register(
            code if hasattr(linecache, "_interactive_cache") else "<string>", source, "<string>"
        )
    return code


def _without_our_frames(frames: types.TracebackType | None) -> types.TracebackType | None:
    while frames and frames.tb_frame.f_globals.get("__name__") != "__main__":
        frames = frames.tb_next
    return frames


def _execute(options: argparse.Namespace, main: types.ModuleType) -> None:
    if options.script:
        code, folder = _load(options.script, main)
    elif options.code is not None:
        code, folder = _compile_command(options.code), ""
    else:
        code, folder = None, os.getcwd()
    if not sys.flags.safe_path:
        sys.path[0] = folder
    elif main.__spec__:
        sys.path.insert(0, folder)
    if code:
        exec(code, vars(main))
    else:
        # What `python -m` itself calls. The public function would put `__main__` back afterwards.
        runpy._run_module_as_main(options.module)  # type: ignore[attr-defined]


def _report_at_exit(options: argparse.Namespace) -> None:
    """Exit handlers run last first, so the report comes after the program's own."""
    block, process = contextlib.ExitStack(), os.getpid()
    found = block.enter_context(pysme.report(show=options.report))

    @atexit.register
    def end() -> None:
        block.close()
        if options.report_json and os.getpid() == process:
            options.report_json.write_text(found.json())


def run(options: argparse.Namespace) -> int:
    # Neither the module nor the patch is ever undone, so that threads and exit handlers keep them.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=importlib.machinery.BuiltinImporter)
    sys.argv = [options.script or ("-m" if options.module else "-c"), *options.arguments]
    pysme.patch_numpy()
    if options.reproducible:
        pysme.set_reproducible(True)
        # For the processes that the program starts.
        os.environ["PYSME_REPRODUCIBLE"] = "1"
    if options.report or options.report_json:
        _report_at_exit(options)
    try:
        _execute(options, main)
    except Exception as error:
        frames = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0
