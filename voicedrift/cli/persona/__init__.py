"""`voicedrift persona`"""

import click

from voicedrift.cli.persona.builds import add, rebuild
from voicedrift.cli.persona.changes import remove, rollback, set_
from voicedrift.cli.persona.queries import compare, list_, show


@click.group(commands=[add, compare, list_, rebuild, remove, rollback, set_, show])
def persona() -> None:
    """Add personas, and manage their contracts and fingerprints."""
