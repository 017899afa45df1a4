"""`persona export` and `import`."""

from pathlib import Path
from shlex import quote

import click

from voicedrift.cli.output import json_option, print_json, remark, say
from voicedrift.cli.results import FILE, check_file, write_whole


@click.command()
@click.argument("name")
@click.option("--out", type=FILE, metavar="FILE", required=True, help="Such as NAME.toml.")
@click.option(
    "--with-traffic/--without-traffic",
    "traffic",
    default=None,
    help="Whether to carry the replies that `calibrate` learnt. Needed only if there are any.",
)
def export(name: str, out: Path, traffic: bool | None) -> None:
    """Write a persona's prompt, contract, rules, sources and fingerprint to a TOML file."""
    from voicedrift.personas import files, transfer

    check_file(out)
    persona = transfer.export(name, traffic)
    write_whole(out, [files.to_bytes(persona)])
    counts = {
        "examples": len(persona.sources.examples),
        "contrast replies": len(persona.sources.contrast),
        "sample prompts": len(persona.sources.sample_prompts),
        "replies from traffic": len(persona.fingerprint.lessons),
    }
    if given := [f"{count:,} {kind}" for kind, count in counts.items() if count]:
        remark(f"It holds the text of {', '.join(given)}.")


@click.command("import")
@click.argument("file")
@click.option("--name", help="In place of the name in the file.")
@json_option
def import_(file: str, name: str | None, as_json: bool) -> None:
    """Add a persona from its file, or make it what the file says. No LLM is called."""
    from voicedrift.personas import files, transfer

    persona = files.read(file)
    done = transfer.import_(persona, persona.name if name is None else name)
    if as_json:
        return print_json(done)
    if not done.changed:
        say(f"{done.persona} is unchanged, at version {done.version}.")
    elif done.previous_version is None:
        say(f"Added {done.persona}, at version {done.version}.")
    else:
        say(f"{done.persona} is now at version {done.version}. Changed: {', '.join(done.changed)}.")
        undo = f"voicedrift persona rollback {quote(done.persona)} --to {done.previous_version}"
        say(f"To undo: {undo}")
    for note in done.notes:
        say(f"Note: {note}")
    return None
