"""Visitors of the dashboard that keep cookies and fill in forms, but draw nothing."""

import html
import re

import httpx
from fastapi.testclient import TestClient

from voicedrift.operations import keys
from voicedrift.web.app import create_app


class _Visiting:
    def token(self, page="/"):
        return re.search(r'name="token" value="(\w+)"', self.get(page).text)[1]

    def submit(self, action, page="/", /, files=None, **fields):
        return self.post(action, data={"token": self.token(page), **fields}, files=files)

    def press(self, response, button):
        """Submit the page's form whose one button starts with these words."""
        for action, body in re.findall(
            r'method="post" action="(.*?)"(.*?)</form', response.text, re.S
        ):
            if re.search(f"<button[^>]*>{button}", body):
                hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', body, re.S)
                fields = {name: html.unescape(value) for name, value in hidden}
                return self.post(html.unescape(action), data=fields)
        raise AssertionError(f"No button {button!r} in: {words(response)}")

    def follow(self, response, title):
        """Open the page's first link whose words start so."""
        for address, inner in re.findall(
            r'<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>', response.text, re.S
        ):
            if _plain(inner).startswith(title):
                return self.get(html.unescape(address))
        raise AssertionError(f"No link {title!r} in: {words(response)}")

    def sign_in(self, key, action="/sign-in"):
        return self.submit(action, "/sign-in", key=key)

    def read(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return words(response)


class Visitor(_Visiting, TestClient):
    """Of an app in this process, which has no workers."""

    def __init__(self):
        super().__init__(create_app())


class ServerVisitor(_Visiting, httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, follow_redirects=True, timeout=90, trust_env=False)


def signed_in(scope="admin", personas=()):
    visitor = Visitor()
    assert visitor.sign_in(new_key(scope, personas).key).status_code == 200
    return visitor


def new_key(scope="admin", personas=()):
    return keys.create(keys.NewKey(name="test", scope=scope, personas=personas))


def words(response):
    return _plain(response.text)


def reply_ids(response):
    """Of the replies on a page, in order."""
    return re.findall(r"Reply <bdi>(.*?)</bdi>", response.text)


def shown(response):
    """The id of the reply that a round shows, and where its buttons post."""
    action = html.unescape(
        re.search(r'class="answers" method="post" action="(.*?)"', response.text)[1]
    )
    return re.search("id=([^&]+)", action)[1], action


def _plain(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())
