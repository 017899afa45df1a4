"""`voicedrift key`"""

import click


@click.command()
def key() -> None:
    raise NotImplementedError
