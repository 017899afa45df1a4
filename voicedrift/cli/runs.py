"""`voicedrift runs`"""

import click


@click.command()
def runs() -> None:
    raise NotImplementedError
