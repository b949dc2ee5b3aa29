"""Run a script as `python` would, with NumPy's @ and matmul routed through pysme."""

import argparse
import builtins
import importlib.machinery
import os
import pkgutil
import sys
import types

import pysme


def script(path: str) -> str:
    if not os.path.exists(path):
        raise argparse.ArgumentTypeError(f"there is no file {path}")
    if (finder := pkgutil.get_importer(path)) and not finder.find_spec("__main__"):
        raise argparse.ArgumentTypeError(f"{path} is no script, and holds no __main__.py")
    return path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reproducible", action="store_true", help="the same bits on every machine"
    )
    parser.add_argument("script", type=script)
    parser.add_argument("arguments", nargs="*", help="for the script")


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


def _without_our_frames(frames: types.TracebackType | None) -> types.TracebackType | None:
    while frames and frames.tb_frame.f_globals.get("__name__") != "__main__":
        frames = frames.tb_next
    return frames


def run(options: argparse.Namespace) -> int:
    # Neither the module nor the patch is ever undone, so that threads and exit handlers keep them.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv = [options.script, *options.arguments]
    pysme.patch_numpy()
    if options.reproducible:
        pysme.set_reproducible(True)
        # For the processes that the script starts.
        os.environ["PYSME_REPRODUCIBLE"] = "1"
    try:
        code, folder = _load(options.script, main)
        if not sys.flags.safe_path:
            sys.path[0] = folder
        elif main.__spec__:
            sys.path.insert(0, folder)
        assert code
        exec(code, vars(main))
    except Exception as error:
        frames = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0
