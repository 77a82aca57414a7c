"""The `rfesvm` command: dispatch and exit status. Each subcommand imports only what it needs."""

import io
import os
import sys
from importlib import import_module

import rfesvm
from rfesvm.app.cli.help_cache import load_main_help
from rfesvm.app.garbage_collection import reduce_collections
from rfesvm.errors import InputError, is_disk_full

# Each is a module of this package with `add_arguments(parser)` and `run_command(arguments)`.
SUBCOMMANDS = {
    "inspect": "show how a file would be read",
    "predict": "apply a run's model to a new file",
    "compare": "compare finished runs",
    "ui": "browse the runs in MLflow",
}
DEFAULT_SUBCOMMAND = "run"

EXIT_INPUT_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141
EXIT_TIMEOUT_SECONDS = 2.0


def main(argv: list[str] | None = None) -> int:
    """Run the command and return its exit status. Without `argv`, it configures the process too."""
    arguments = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # An unencodable name must not abort a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is not None:
        return _run_and_report_errors(arguments)
    if not _is_main_help(arguments):
        import signal

        # A scheduler's SIGTERM stops a run as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reduce_collections():
        status = _run_and_report_errors(arguments)
    if status == EXIT_INTERRUPTED:
        _start_exit_timer(status)
    return status


def _run_and_report_errors(arguments: list[str]) -> int:
    try:
        return _dispatch_command(arguments)
    except InputError as error:
        _print_error(f"rfesvm: {error}", error)
        return EXIT_INPUT_ERROR
    except KeyboardInterrupt as error:
        _print_error("Stopped.", error)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Python would raise again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except OSError as error:
        if not is_disk_full(error):
            raise
        _print_error(f"rfesvm: Cannot write: {error.strerror}. Free some disk space.", error)
        return EXIT_INPUT_ERROR


def _is_main_help(arguments: list[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments)) and arguments[0] not in SUBCOMMANDS


def _dispatch_command(arguments: list[str]) -> int:
    if _is_main_help(arguments):
        print(load_main_help(SUBCOMMANDS))
        return 0
    if not arguments or arguments[0] not in SUBCOMMANDS:
        if "--version" in arguments:
            print(f"rfesvm {rfesvm.__version__}")
            return 0
        arguments = [DEFAULT_SUBCOMMAND, *arguments]

    from rfesvm.app.cli.parser import CommandParser

    name, *rest = arguments
    subcommand = import_module(f"rfesvm.app.cli.{name}")
    parser = CommandParser(prog="rfesvm").add_subparsers().add_parser(name)
    subcommand.add_arguments(parser)
    return subcommand.run_command(parser.parse_command_line(rest)) or 0


def _print_error(message: str, error: BaseException) -> None:
    """Print `message` and the notes of `error`, which say how to resume."""
    print(message, *getattr(error, "__notes__", ()), file=sys.stderr, flush=True)


def _start_exit_timer(status: int) -> None:
    """Limit the wait for worker threads at exit: a running solver cannot be interrupted."""
    import threading

    timer = threading.Timer(EXIT_TIMEOUT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()
