"""`voicedrift webhook`"""

from typing import Any

import click

from voicedrift.cli.output import json_option, print_json, print_table, say


@click.group()
def webhook() -> None:
    """Manage the endpoints that hear of alerts, builds and runs."""


@webhook.command()
@click.argument("url")
@click.option("--event", "events", multiple=True, help="Send only this event. Default: all.")
@click.option("--persona", "personas", multiple=True, help="Only this persona's. Default: all.")
@click.option("--include-text", is_flag=True, help="Send the reply's text too.")
@click.option(
    "--format",
    type=click.Choice(["standard", "slack"]),
    default="standard",
    help="slack sends one digest every 15 minutes.",
)
@click.option("--allow-private", is_flag=True, help="Allow an address that is not public.")
@json_option
def add(as_json: bool, **fields: Any) -> None:
    """Add an endpoint and print its signing secret."""
    from voicedrift.schemas import parse
    from voicedrift.webhooks import service as webhook_service

    added = webhook_service.add(parse(webhook_service.NewEndpoint, fields))
    words = f"Added endpoint {added.id}. Its secret, shown only now:\n{added.secret}"
    print_json(added) if as_json else say(words)


@webhook.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the endpoints, with their pending and dead deliveries."""
    from voicedrift.webhooks import service as webhook_service

    found = webhook_service.infos()
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ["id", "url", "events", "personas", "pending", "dead"],
            (
                (
                    each.id,
                    each.url + " (disabled)" * each.disabled,
                    ", ".join(each.events) or "all",
                    ", ".join(each.personas) or "all",
                    each.pending,
                    each.dead,
                )
                for each in found
            ),
        )
    else:
        say("No endpoints yet. Add one with `voicedrift webhook add URL`.")


@webhook.command()
@click.argument("endpoint")
@json_option
def remove(endpoint: str, as_json: bool) -> None:
    """Remove an endpoint and its deliveries."""
    from voicedrift.webhooks import service as webhook_service

    webhook_service.remove(endpoint)
    print_json({"removed": endpoint}) if as_json else say(f"Removed endpoint {endpoint}.")


@webhook.command()
@click.argument("endpoint")
@json_option
def test(endpoint: str, as_json: bool) -> None:
    """Send a signed test event now."""
    from voicedrift.errors import WorkFailed
    from voicedrift.webhooks import deliveries

    posted = deliveries.test(endpoint)
    if posted.error:
        raise WorkFailed(posted.error)
    words = f"The endpoint answered {posted.status} in {posted.seconds * 1000:.0f} ms."
    print_json(posted._asdict()) if as_json else say(words)


@webhook.command()
@click.argument("endpoint")
@json_option
def replay(endpoint: str, as_json: bool) -> None:
    """Send an endpoint's dead and pending deliveries again, and enable it."""
    from voicedrift.cli.progress import reach_workers
    from voicedrift.tasks.webhooks import deliver_webhooks
    from voicedrift.webhooks import service as webhook_service

    reach_workers(schedule=False)
    count = webhook_service.replay(endpoint)
    deliver_webhooks.delay(endpoint)
    print_json({"replayed": count}) if as_json else say(f"Deliveries queued again: {count:,}.")


@webhook.command()
@click.argument("endpoint")
@json_option
def rotate(endpoint: str, as_json: bool) -> None:
    """Make a new secret. For a day, deliveries are signed with both."""
    from voicedrift.webhooks import service as webhook_service

    rotated = webhook_service.rotate(endpoint)
    print_json(rotated) if as_json else say(f"The new secret, shown only now:\n{rotated.secret}")
