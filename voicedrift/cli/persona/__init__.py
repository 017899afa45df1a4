"""`voicedrift persona`"""

import click

from voicedrift.cli.persona.builds import add, rebuild
from voicedrift.cli.persona.changes import remove, rollback, set_
from voicedrift.cli.persona.files import export, import_
from voicedrift.cli.persona.queries import compare, list_, show
from voicedrift.cli.persona.trials import test


@click.group(
    commands=[add, compare, export, import_, list_, rebuild, remove, rollback, set_, show, test]
)
def persona() -> None:
    """Add personas, and manage their contracts and fingerprints."""
