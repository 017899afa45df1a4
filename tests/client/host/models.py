"""A host app's tables, named like ours."""

from sqlmodel import Field, SQLModel


class Persona(SQLModel, table=True):
    id: int = Field(primary_key=True)


class Reply(SQLModel, table=True):
    id: int = Field(primary_key=True)
