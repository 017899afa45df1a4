"""`voicedrift flower`"""

import click


@click.command()
def flower() -> None:
    raise NotImplementedError
