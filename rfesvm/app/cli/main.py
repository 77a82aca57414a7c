"""The `rfesvm` command: its help, the choice of a subcommand, and the exit status."""

import io
import os
import signal
import sys
import threading
from importlib import import_module

import rfesvm
from rfesvm.app.cli.parser import CommandParser, format_settings_help
from rfesvm.app.config.composition import load_run_config
from rfesvm.app.config.formatting import format_yaml
from rfesvm.app.config.overrides import parse_command
from rfesvm.errors import InputError, is_disk_full
from rfesvm.settings.keys import CONFIG_GROUPS
from rfesvm.settings.schema import SETTINGS

# Each is a module of this package with `add_arguments(parser)` and `run_command(arguments)`.
SUBCOMMANDS = {
    "inspect": "show how a file would be read",
    "predict": "apply a run's model to a new file",
    "compare": "compare finished runs",
    "ui": "browse the runs in MLflow",
}

EXIT_INPUT_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141
EXIT_TIMEOUT_SECONDS = 2.0

_INTRODUCTION = """\
Find which features an SVM needs, and how good it really is.

  rfesvm                                      run the bundled example
  rfesvm patients.xlsx data.label=diagnosis   a table with one row per sample
  rfesvm -m data.csv kernel=linear,rbf C=1,10 sweep, then compare
  rfesvm data.csv experiment=matlab           the classic recipe; also kernels, strategies, grid"""

_OPTIONS = """\
--cfg prints every setting without running, and --config-dir DIRECTORY adds your own choices.
docs/command.md explains the settings."""


def main(argv: list[str] | None = None) -> int:
    """Run the command and return its exit status. Without `argv`, it configures the process too."""
    arguments = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # An unencodable name must not abort a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is not None:
        return _run_and_report_errors(arguments)
    # A scheduler's SIGTERM stops a run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = _run_and_report_errors(arguments)
    if status == EXIT_INTERRUPTED:
        # Python waits for worker threads at exit, and a running solver cannot be interrupted.
        timer = threading.Timer(EXIT_TIMEOUT_SECONDS, os._exit, [status])
        timer.daemon = True
        timer.start()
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


def _dispatch_command(arguments: list[str]) -> int:
    if arguments and (name := arguments[0]) in SUBCOMMANDS:
        subcommand = import_module(f"rfesvm.app.cli.{name}")
        parser = CommandParser(prog=f"rfesvm {name}")
        subcommand.add_arguments(parser)
        return subcommand.run_command(parser.parse_command_line(arguments[1:])) or 0

    parser = CommandParser(prog="rfesvm", add_help=False)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--config-dir")
    for flags in (["-m", "--multirun"], ["-h", "--help"], ["--cfg"], ["--version"]):
        parser.add_argument(*flags, action="store_true")
    options = parser.parse_command_line(arguments)
    if options.help or options.version:
        print(_format_help() if options.help else f"rfesvm {rfesvm.__version__}")
        return 0
    # Hydra's own form of the option is `--cfg job`.
    positionals = [item for item in options.arguments if not (options.cfg and item == "job")]
    command = parse_command(positionals, options.multirun, options.config_dir)
    if options.cfg:
        print(format_yaml(load_run_config(command).to_dict()), end="")
        return 0
    # These imports take seconds, which the help and the other subcommands do not need.
    from rfesvm.app.execution.run import run_single
    from rfesvm.app.execution.sweep import run_sweep

    if command.is_sweep:
        return run_sweep(command)
    run_single(load_run_config(command), command)
    return 0


def _format_help() -> str:
    """Return the examples, the subcommands with their summaries, and every setting."""
    # The choice of a config group precedes its options.
    groups = [key.partition(".")[0] for key in SETTINGS]
    settings = sorted(
        SETTINGS.values(),
        key=lambda item: (groups.index(item.key.partition(".")[0]), item.key not in CONFIG_GROUPS),
    )
    return "\n".join(
        [
            _INTRODUCTION,
            *(f"  rfesvm {name:<37}{summary}" for name, summary in SUBCOMMANDS.items()),
            "\nSettings, as KEY=VALUE, with their defaults:",
            format_settings_help(settings),
            f"\n{_OPTIONS}",
        ]
    )


def _print_error(message: str, error: BaseException) -> None:
    """Print `message` and the notes of `error`, which say how to resume."""
    print(message, *getattr(error, "__notes__", ()), file=sys.stderr, flush=True)
