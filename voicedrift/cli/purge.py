"""`voicedrift purge`"""

import click


@click.command()
def purge() -> None:
    raise NotImplementedError
