"""Sessions of the dashboard. One ends at sign-out, after twelve hours, or with its key."""

import base64
import hmac
import json
import secrets
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from cryptography.fernet import Fernet
from sqlmodel import col, delete, select

from voicedrift.models import ApiKey, Login, Memo
from voicedrift.models.database import lock_existing, reading, writing
from voicedrift.operations import keys
from voicedrift.settings import settings
from voicedrift.text import storable

SECONDS = 12 * 3600
_MEMOS = 50


class Session(NamedTuple):
    #: The browser's secret. Nothing else holds it.
    token: str
    key: ApiKey

    @property
    def id(self) -> str:
        return keys.digest(self.token)

    def end(self) -> None:
        with writing() as db:
            db.exec(delete(Login).where(col(Login.id) == self.id))

    def keep(self, kind: str, value: Any) -> str:
        """Store JSON that only this session can read. Returns its id. The oldest make room."""
        sealed = self._cipher().encrypt(json.dumps({kind: value}).encode()).decode()
        memo = Memo(login_id=self.id, created_at=time.time(), sealed=sealed)
        own = select(Memo.id).where(Memo.login_id == self.id)
        old = own.order_by(col(Memo.created_at).desc()).offset(_MEMOS - 1)
        with writing() as db:
            if lock_existing(db, col(Login.id), [self.id]):
                db.exec(delete(Memo).where(col(Memo.id).in_(old)))
                db.add(memo)
        return memo.id

    def kept(self, kind: str, memo_id: str | None) -> Any:
        """None if it is gone, another session's, or of another kind."""
        if not memo_id:
            return None
        query = select(Memo.sealed).where(Memo.id == storable(memo_id), Memo.login_id == self.id)
        with reading() as db:
            sealed = db.scalar(query)
        return sealed and json.loads(self._cipher().decrypt(sealed)).get(kind)

    def _cipher(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(bytes.fromhex(mac(self.token, "memo"))))


def mac(token: str, subject: str) -> str:
    """What only the holder of `token` can work out."""
    return hmac.new(token.encode(), subject.encode(), "sha256").hexdigest()


def begin(key: ApiKey) -> Session:
    session, now = Session(secrets.token_urlsafe(32), key), time.time()
    key_mac = mac(session.token, key.digest)
    with writing() as db:
        db.exec(delete(Login).where(col(Login.expires_at) < now))
        db.add(Login(id=session.id, key_id=key.id, key_mac=key_mac, expires_at=now + SECONDS))
    return session


def find(tokens: Collection[str]) -> Session | None:
    """The newest that one of the tokens opens."""
    by_id = {keys.digest(token): token for token in tokens}
    if not by_id:
        return None
    query = select(Login, ApiKey).outerjoin(ApiKey, col(ApiKey.id) == Login.key_id)
    query = query.where(col(Login.id).in_(by_id), Login.expires_at > time.time())
    with reading() as db:
        found = db.exec(query.order_by(col(Login.expires_at).desc())).all()
    for login, stored in found:
        key, token = stored or _configured_key(), by_id[login.id]
        if key and not key.revoked_at and login.key_mac == mac(token, key.digest):
            return Session(token, key)
    return None


def _configured_key() -> ApiKey | None:
    configured = settings().api_key
    return keys.remembered(configured.get_secret_value()) if configured else None
