"""Replies that were given up on."""

from fastapi import APIRouter, Request, Response

from voicedrift.broker.sending import or_leave_to_sweep
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import service as reply_service
from voicedrift.replies.queries import Filter
from voicedrift.replies.service import Dismissal
from voicedrift.schemas import Id
from voicedrift.tasks.sweep import sweep_overdue
from voicedrift.web.api.access import Caller
from voicedrift.web.dashboard.forms import done
from voicedrift.web.dashboard.rendering import counted, page
from voicedrift.web.dashboard.routing import AdminPage, PrivatePage

router = APIRouter(route_class=PrivatePage)


@router.get("/failures")
def failures(request: Request, key: Caller, cursor: str | None = None) -> Response:
    found = reply_queries.failures(Filter(cursor=cursor), key.reach)
    return page(request, "failures.html", found=found, cursor=cursor)


@router.post("/failures")
def retry(request: Request, key: Caller) -> Response:
    count = counted(reply_service.reopen_failures(key.reach), "reply", "replies")
    with or_leave_to_sweep():
        sweep_overdue.delay()
    return done(request, "/failures", f"{count} will be scored again.")


def dismiss(request: Request, key: Caller, id: Id | None = None) -> Response:
    chosen = Dismissal(ids=[id]) if id else Dismissal(all=True)
    count = counted(reply_service.dismiss_failures(chosen, key.reach), "reply", "replies")
    return done(request, "/failures", f"{count} dismissed.")


router.add_api_route("/failures/dismiss", dismiss, methods=["POST"], route_class_override=AdminPage)
