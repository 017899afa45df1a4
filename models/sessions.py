"""Who is signed in to the dashboard, and what each is in the middle of."""

from sqlmodel import Field

from voicedrift.models.base import Base, child_of
from voicedrift.schemas import new_id


class Login(Base, table=True):
    __tablename__ = "voicedrift_login"

    #: A hash of the browser's token, so a copy of the database signs nobody in.
    id: str = Field(primary_key=True)
    key_id: str
    #: Of the key, under the token: `VOICEDRIFT_API_KEY` keeps its id when it changes.
    key_mac: str
    expires_at: float


class Memo(Base, table=True):
    """A value that one page leaves for the next. It may hold a reply, so it is encrypted."""

    __tablename__ = "voicedrift_memo"

    id: str = Field(default_factory=lambda: new_id()[:12], primary_key=True)
    login_id: str = child_of("voicedrift_login.id", index=True)
    created_at: float
    sealed: str
