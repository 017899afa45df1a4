"""`voicedrift calibrate`"""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from voicedrift.cli.options import log_options, open_with
from voicedrift.cli.output import json_option, print_json, print_table, remark, say

if TYPE_CHECKING:
    from voicedrift.personas.calibration import Calibration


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
    from voicedrift.personas import calibration, samples

    if log:
        with open_with(log, options, labelled=True) as records:
            found = samples.sample(log, records, calibration.REPLIES, speaker or name)
        if found.seen > found.size:
            remark(f"Using {found.size:,} of the {found.seen:,} replies, drawn evenly.")
    replies = calibration.from_file(Path(log).name, found.replies) if log else None
    result = calibration.calibrate(name, replies or calibration.stored(name))
    print_json(result) if as_json else _print(result)


def _print(result: "Calibration") -> None:
    name, changed = quote(result.persona), result.version != result.previous_version
    if changed:
        unlearnt = f"{result.unlearnt:,} unlearnt, " if result.unlearnt else ""
        say(
            f"{result.persona} is now at version {result.version}: {result.used:,} replies learnt "
            f"as in voice, {result.contrasted:,} as off voice, {unlearnt}"
            f"{result.dropped:,} left out."
        )
    else:
        say(f"Nothing new to learn, so {result.persona} stays at version {result.version}.")
    say(
        f"Alerts at a {result.scoring} score of {result.threshold:.2f}: "
        f"{result.alert_rate_before:.1%} before, {result.alert_rate_after:.1%} after (held out)."
    )
    for title, label, flagged in (
        ("False alarms", "in", result.false_alarms),
        ("Caught", "off", result.caught),
    ):
        if flagged.labelled:
            say(
                f"{title}, of {flagged.labelled:,} labelled {label} voice: "
                f"{flagged.before:,} before, {flagged.after:,} after."
            )
    if result.table:
        rows = ([f"{value:.2f}" for _, value in row] for row in result.table)
        print_table(["threshold", "precision", "recall", "f1"], rows)
    for note in result.notes:
        say(f"Note: {note}")
    if result.recommended is not None:
        say(f"Recommended: voicedrift persona set {name} --threshold {result.recommended:g}")
    if changed:
        say(f"To undo: voicedrift persona rollback {name}")
