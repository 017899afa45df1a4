"""API keys, and the providers' budgets and failures as all workers share them."""

import time

from sqlmodel import Field

from voicedrift.models.base import Base
from voicedrift.models.reach import Reach, reach_column
from voicedrift.schemas import new_id


class ApiKey(Base, table=True):
    __tablename__ = "voicedrift_api_key"

    id: str = Field(default_factory=lambda: new_id()[:12], primary_key=True)
    name: str
    #: `admin`, `review`, `score` or `chat`.
    scope: str
    reach: Reach = reach_column()
    digest: str = Field(unique=True)
    created_at: float = Field(default_factory=time.time)
    revoked_at: float | None = None


class ProviderUse(Base, table=True):
    __tablename__ = "voicedrift_provider_use"

    #: `embedder` or `llm`.
    provider: str = Field(primary_key=True)
    # The moments up to which each budget is already spent.
    requests_until: float = 0
    tokens_until: float = 0
    errors: int = 0
