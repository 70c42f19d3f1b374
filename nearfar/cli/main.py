"""The `nearfar` command. Each subcommand imports what it needs when it runs, so `--help` is instant."""

import os
import signal
import sys

import click

from nearfar import __version__
from nearfar.cli import atlas, computing, reading, upkeep
from nearfar.errors import BadInput

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="nearfar")
def nearfar() -> None:
    """Compare maps of high-dimensional data, and measure what each keeps and loses.

    Start with: nearfar compare digits
    """


for command in (*computing.COMMANDS, *reading.COMMANDS, atlas.atlas, upkeep.store):
    nearfar.add_command(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = nearfar.main(standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = _fail("Stopped. Finished work is stored: repeat the command to go on.", INTERRUPTED)
    except BadInput as error:
        status = _fail(f"Error: {error}", BAD_INPUT)
    except OSError as error:
        status = _fail(f"Error: {error}", FAILED)
    if "prefect" in sys.modules:
        # Everything is stored and stopped; unloading Prefect and Dask would take another second.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    click.echo(message, err=True)
    return status
