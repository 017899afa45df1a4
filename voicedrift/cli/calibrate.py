"""`voicedrift calibrate`"""

from shlex import quote
from typing import Any

import click

from voicedrift.cli.log_options import log_options, open_with
from voicedrift.cli.output import json_option, print_json, print_table, remark, say


@click.command()
@click.argument("name")
@click.argument("log", required=False)
@click.option("--stored", is_flag=True, help="Learn from stored traffic and its labels, not a LOG.")
@click.option("--speaker", help="Whose replies to take from the log. Default: NAME.")
@log_options
@json_option
def calibrate(
    name: str, log: str | None, stored: bool, speaker: str | None, as_json: bool, **options: Any
) -> None:
    """Learn a new fingerprint version from real replies.

    Unlabelled replies are taken to be mostly in voice. With labels, a threshold is recommended.
    """
    if stored == bool(log):
        raise click.UsageError("Give a LOG or --stored.")
    from voicedrift.services.personas import calibration, samples

    if log:
        with open_with(log, options, labelled=True) as records:
            found = samples.sample(log, records, calibration.REPLIES, speaker or name)
        if found.seen > found.size:
            remark(f"Using {found.size:,} of the {found.seen:,} replies, drawn evenly.")
    result = calibration.calibrate(name, found.replies if log else calibration.stored(name))
    if as_json:
        return print_json(result)
    say(
        f"{name} is now at version {result.version}: {result.used:,} replies learnt as in voice, "
        f"{result.contrasted:,} as off voice, {result.dropped:,} left out."
    )
    say(
        f"Alerts at {result.threshold:.2f}: {result.alert_rate_before:.1%} before, "
        f"{result.alert_rate_after:.1%} after (held out)."
    )
    if result.table:
        headers = ["threshold", "precision", "recall", "f1"]
        print_table(headers, ([f"{row[key]:.2f}" for key in headers] for row in result.table))
    if result.recommended is not None:
        say(f"Recommended: voicedrift persona set {quote(name)} --threshold {result.recommended:g}")
    return say(f"To undo: voicedrift persona rollback {quote(name)}")
