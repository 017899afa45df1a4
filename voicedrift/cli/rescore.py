"""`voicedrift rescore`"""

import click


@click.command()
def rescore() -> None:
    raise NotImplementedError
