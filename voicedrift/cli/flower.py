"""`voicedrift flower`"""

import re
import secrets

import click

from voicedrift.cli.output import remark


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=5555, show_default=True)
def flower(host: str, port: int) -> None:
    """Watch the workers and their tasks in a browser.

    Sign in with VOICEDRIFT_FLOWER_AUTH (user:password), or with the password printed at start.
    """
    from voicedrift.cli.progress import reach_workers
    from voicedrift.errors import BadSetting
    from voicedrift.settings import settings
    from voicedrift.workers import app
    from voicedrift.workers import flower as server

    if not settings().broker_url:
        raise BadSetting("Flower cannot see embedded workers; set VOICEDRIFT_BROKER_URL to Redis.")
    chosen = settings().flower_auth
    login = chosen.get_secret_value() if chosen else f"admin:{secrets.token_urlsafe(18)}"
    if not re.fullmatch("[ -9;-~]+:[ -~]+", login):
        raise BadSetting("VOICEDRIFT_FLOWER_AUTH is not valid: it must be user:password, in ASCII.")
    reach_workers()
    listening, port = server.listen(app, host or "127.0.0.1", port, login)
    remark(f"Flower is at http://{f'[{host}]' if ':' in host else host}:{port}. Stop with Ctrl-C.")
    if not chosen:
        remark(f"Sign in as admin with this password, shown only now: {login.partition(':')[2]}")
    server.run(listening)
