"""`voicedrift key`"""

import click

from voicedrift.cli.output import json_option, print_json, print_table, say


@click.group()
def key() -> None:
    """Manage the keys that the HTTP API and the dashboard accept."""


@key.command()
@click.argument("name", default="unnamed")
@click.option(
    "--scope",
    type=click.Choice(["score", "chat", "review", "admin"]),
    default="score",
    show_default=True,
    help="score scores replies, and chat uses the gateway; both poll their own verdicts. "
    "review builds, tunes and reads personas, but removes nothing. admin can do everything.",
)
@click.option(
    "--persona",
    "personas",
    metavar="NAME",
    multiple=True,
    help="Limit the key to this persona, or with 'acme-*' to all that start so. Repeatable.",
)
@json_option
def create(name: str, scope: str, personas: tuple[str, ...], as_json: bool) -> None:
    """Make a key and print it. NAME says whom or what it is for."""
    from voicedrift.operations import keys
    from voicedrift.schemas import parse

    made = keys.create(parse(keys.NewKey, {"name": name, "scope": scope, "personas": personas}))
    limit = f", for {', '.join(made.personas)}" if made.personas else ""
    words = (
        f"Created key {made.id} with scope {made.scope}{limit}. It is shown only now:\n{made.key}"
    )
    print_json(made) if as_json else say(words)


@key.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the keys. Only their hashes are stored."""
    from voicedrift.operations import keys

    found = keys.infos()
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ["id", "name", "scope", "personas", "created (UTC)", "revoked (UTC)"],
            (
                (
                    each.id,
                    each.name,
                    each.scope,
                    ", ".join(each.personas) or "(all)",
                    f"{each.created_at:%Y-%m-%d %H:%M}",
                    each.revoked_at and f"{each.revoked_at:%Y-%m-%d %H:%M}",
                )
                for each in found
            ),
        )
    else:
        say("No keys yet. Make one with `voicedrift key create NAME`.")


@key.command()
@click.argument("id")
@json_option
def revoke(id: str, as_json: bool) -> None:
    """Revoke a key by its id. Every server refuses it within a second."""
    from voicedrift.operations import keys

    revoked = keys.revoke(id)
    print_json(revoked) if as_json else say(f"Revoked key {revoked.id} ({revoked.name}).")
