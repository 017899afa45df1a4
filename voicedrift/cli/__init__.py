"""The `voicedrift` command. Commands import what they need when they run, so help is instant."""

import gc
import io
import os
import sys
import threading
from contextlib import suppress

import click

from voicedrift.cli import (
    calibrate,
    demo,
    doctor,
    failures,
    flower,
    key,
    persona,
    purge,
    rescore,
    runs,
    score,
    serve,
    webhook,
    worker,
)
from voicedrift.cli.output import printable
from voicedrift.errors import VoicedriftError


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        calibrate.calibrate,
        demo.demo,
        doctor.doctor,
        failures.failures,
        flower.flower,
        key.key,
        persona.persona,
        purge.purge,
        rescore.rescore,
        runs.runs,
        score.score,
        serve.serve,
        webhook.webhook,
        worker.migrate,
        worker.schedule,
        worker.worker,
    ],
)
@click.version_option(package_name="voicedrift")
def voicedrift() -> None:
    """Keep chatbots in character.

    Start with `voicedrift demo`. Exit status: 0 done, 1 error, 2 usage, 3 blocked.
    """


def main() -> None:
    # One BLAS thread: our matrices are small, and starting a pool costs more than it gives.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # Imports make many objects and no garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A Windows code page has no emoji.
    status = _run()
    with suppress(KeyboardInterrupt, OSError, VoicedriftError):
        sys.stdout.flush()
        if embedded := sys.modules.get("voicedrift.workers.embedded"):
            embedded.stop()
    gc.freeze()  # Or the exit would spend a tenth of a second on collecting our modules.
    # An ordinary exit would wait for threads that still wait for a worker or a hanging LLM.
    sys.exit(status) if threading.active_count() == 1 else os._exit(status)


def _run() -> int:
    try:
        voicedrift()
    except SystemExit as exit:
        return int(exit.code or 0)
    except VoicedriftError as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        click.echo(f"Error: {printable(f'{error.strerror or error}{where}')}.", err=True)
    return 1
