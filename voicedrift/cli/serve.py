"""`voicedrift serve`"""

import click

from voicedrift.cli.output import say


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(host: str, port: int) -> None:
    """Serve the gateway, the HTTP API and the dashboard. With no broker, run the workers too."""
    run_server(host, port)


def run_server(host: str, port: int) -> None:
    """Serve the API and the dashboard until a signal stops them."""
    from voicedrift.cli.progress import reach_workers
    from voicedrift.operations import keys
    from voicedrift.web import server
    from voicedrift.web.app import create_app

    # The port first: if it is taken, no worker has started and no key has been made.
    with server.listen(host, port) as listener:
        reach_workers(builds=True)
        app, url = create_app(), server.url_of(listener)
        if created := keys.ensure_admin():
            say(f"Your admin key, shown only now:\n{created.key}")
        say(f"Serving the dashboard at {url} and the API's manual at {url}/docs")
        say(f"For an OpenAI client, the base URL is {url}/openai/PERSONA/v1")
        server.run(app, listener)
