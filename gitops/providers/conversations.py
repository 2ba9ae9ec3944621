"""What people write on a forge: issues, comments and reviews, and who among them has write access.

Each comment that devorch posts ends in a hidden key, by which it is found again after a crash.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote

from propcache import cached_property

from gitops.comments import LineComment, with_comments
from gitops.inert import GAP, inert, without_marks
from gitops.providers import Approval, Blocker, Comment, ForgeReview, Issue, Pull
from gitops.providers.rest import ForgeError, ForgeForbidden, RestApi

KEY = re.compile(r"^<!-- devorch ([^\n]+) -->\s*\Z", re.MULTILINE)
WRITE = ("write", "admin", "owner")  # the permissions that allow a push
LEFT_OUT = "(This comment is left out: someone without write access may have edited it.)"
GONE = (404, 410)
Json = dict[str, Any]


@dataclass
class Thread:
    """The comments on one issue or PR, oldest first."""

    number: int
    bot: str
    """devorch's own account, or "" if that is not known yet."""
    comments: list[Comment]

    @property
    def mention(self) -> str:
        return self.bot and f"@{self.bot.removesuffix('[bot]')}"

    def own(self, key: str) -> Comment | None:
        """Return devorch's comment with this key. Anyone else's copy of the key is not that."""
        return next((c for c in self.comments if (c.key, c.author) == (key, self.bot)), None)

    @property
    def by_others(self) -> list[Comment]:
        """The comments that neither this account nor another devorch has posted."""
        return [c for c in self.comments if not c.key and c.author != self.bot]

    def keys_above(self, comment: Comment) -> set[str]:
        above = self.comments[: self.comments.index(comment)]
        return {each.key for each in above if each.author == self.bot}


class Conversations(ABC):
    """The half of a `Forge` that reads and posts text. It keeps what it learns of accounts."""

    ASKS_FOR_CHANGES: str  # the forge's name for the state of a review that requests changes

    def __init__(self, api: RestApi) -> None:
        self.name, self._api = api.server.name, api
        self._writers: dict[str, bool] = {}
        self._listed: dict[int | None, Json] = {}  # the issues and PRs of the latest listings

    def _read_once(self, number: int | None, what: str, read: Callable[[], Any]) -> list[Json]:
        """Read a list that belongs to an issue or PR, once for each listing that it was in."""
        listed, name = self._listed.get(number, {}), f"{what} of {number}"
        if name not in listed:
            listed[name] = self._read_unless_unchanged(listed, name, read)
        return list(listed[name])

    def _read_unless_unchanged(self, listed: Json, name: str, read: Callable[[], Any]) -> Any:
        return list(read())

    # Accounts

    @cached_property
    def account(self) -> str:
        """The token's own account, or "" if the token may not ask."""
        return login_of({"user": self._api.get_if_allowed("/user")})

    def can_write(self, login: str) -> bool:
        """Return whether this is a person with write access. Nobody else may instruct an agent."""
        if login not in self._writers:
            is_person = bool(login) and not login.endswith("[bot]")
            self._writers[login] = is_person and self._has_write_access(login)
        return self._writers[login]

    def _has_write_access(self, login: str) -> bool:
        try:
            found = self._api.get(f"collaborators/{quote(login, safe='')}/permission")
        except ForgeError as error:
            if error.status == 404:
                return False
            raise  # also if the token may not ask, since False would discard a review
        return found["permission"] in WRITE

    @property
    def other_editors(self) -> list[str]:
        """The teams that have no write access, and yet may edit other people's text."""
        return []

    def is_trusted(self, author: str, is_edited: bool) -> bool:
        """Return whether everyone who can have had a hand in this author's text may write."""
        return self.can_write(author) and not (is_edited and self.other_editors)

    # Issues

    def labelled_issues(self, label: str) -> list[Issue]:
        """Return the open issues that have this label, oldest first."""
        listed = self._api.pages("issues", state="open", labels=label)
        found = {each["number"]: dict(each) for each in listed if not _is_a_pull(each)}
        self._listed.update(found.items())
        # Asked for a label that does not exist, Gitea lists every issue.
        issues = (_as_issue(found[number]) for number in sorted(found))
        return [issue for issue in issues if issue.has_label(label)]

    def issue(self, number: int) -> Issue | None:
        """Return an issue, or None if it was deleted or moved to another repository."""
        try:
            found = self._api.get(f"issues/{number}")
        except ForgeError as error:
            if error.status not in GONE:
                raise
            next(self._api.pages("issues"), None)  # raises if the token sees no issue at all
            return None
        self._listed.pop(number, None)
        return _as_issue(found) if found["number"] == number else None

    @abstractmethod
    def blockers(self, issue: Issue) -> list[Blocker]:
        """Return the issues that this one depends on."""

    # Comments

    def thread(self, number: int, afresh: bool = False) -> Thread:
        read = partial(self._api.pages, f"issues/{number}/comments")
        found = read() if afresh else self._read_once(number, "comments", read)
        comments = [_as_comment(str(each["id"]), each) for each in found]
        signed = (c.author for c in comments if c.key and self.can_write(c.author))
        return Thread(number, self.account or next(signed, ""), comments)

    def say(self, thread: Thread, text: str, key: str, rewrite: bool = False) -> None:
        """Post a comment, unless one with this key is there. With `rewrite`, update that one."""
        text = without_marks(inert(text))
        if thread.mention:  # so that people can copy it
            text = re.sub(rf"@{GAP}({re.escape(thread.mention[1:])})(?![\w-])", r"@\1", text)
        fields = {"body": f"{text}\n\n<!-- devorch {key} -->"}
        # Before a new comment, look past any cache: a listing can lag behind the last one.
        if not (earlier := thread.own(key) or self.thread(thread.number, afresh=True).own(key)):
            found = self._api.send("POST", f"issues/{thread.number}/comments", fields)
            thread.comments.append(_as_comment(str(found["id"]), found))
            thread.bot = login_of(found)
        elif rewrite and earlier.text != fields["body"]:
            self._api.send("PATCH", f"issues/comments/{earlier.id}", fields)

    def comment(self, pull: Pull, text: str, key: str) -> None:
        assert pull.number
        self.say(Thread(pull.number, self.account, []), text, key)

    def whole_thread(self, pull: Pull) -> Thread:
        """Return a PR's comments, with those in its reviews but for the requests for changes."""
        assert pull.number
        try:
            thread = self.thread(pull.number)
        except ForgeForbidden as error:  # reviews need another permission, and `doctor` says so
            if error.status != 403:
                raise
            thread = Thread(pull.number, self.account, [])
        if not thread.bot:  # devorch opens its PRs itself
            thread.bot = login_of(
                self._listed.get(pull.number) or self._api.get(f"pulls/{pull.number}")
            )
        for review in self._reviews(pull):
            if review["state"] != "PENDING" and review.get("submitted_at"):
                thread.comments += self._comments_in(pull, review)
        return thread

    def _comments_in(self, pull: Pull, review: Json) -> Iterator[Comment]:
        summary = _as_comment(
            f"review {review['id']}",
            {"created_at": review["submitted_at"], "updated_at": review["submitted_at"]} | review,
        )
        is_a_verdict = review["state"] in (self.ASKS_FOR_CHANGES, "DISMISSED")
        if not (is_a_verdict or review["state"] == "APPROVED"):  # thanks there ask for nothing
            yield summary
        for found in self._line_comments(pull, review):
            comment = _as_comment(f"line {found['id']}", found)
            is_reply = comment.author != summary.author or comment.created_at > summary.created_at
            if is_reply or not is_a_verdict:
                yield replace(comment, text=str(self._as_line_comment(found)))

    # Reviews

    def change_requests(self, pull: Pull, seen: list[int]) -> list[ForgeReview]:
        """Return each reviewer's latest verdict, if it requests changes and is not in `seen`."""
        reviews = self._reviews(pull)
        sent = {login_of(review) for review in reviews if review["id"] in seen}
        return [
            ForgeReview(
                review["id"],
                author,
                self._text_of(pull, review),
                self._is_by_writer(review),
                author in sent,
            )
            for author, review in self._verdicts(reviews).items()
            if review["state"] == self.ASKS_FOR_CHANGES and review["id"] not in seen
        ]

    def _is_by_writer(self, review: Json) -> bool:
        return self.can_write(login_of(review))

    def approvals(self, pull: Pull) -> list[Approval]:
        """Return each reviewer's latest verdict, if it is an approval. The oldest comes first."""
        return [
            Approval(
                review["id"],
                author,
                "" if review.get("stale") else review["commit_id"] or "",
                datetime.fromisoformat(review["submitted_at"]),
            )
            for author, review in self._verdicts(self._reviews(pull)).items()
            if review["state"] == "APPROVED" and author != self.account
        ]

    def _verdicts(self, reviews: list[Json]) -> dict[str, Json]:
        """Return each reviewer's latest verdict, unless it was dismissed."""
        states = (self.ASKS_FOR_CHANGES, "APPROVED", "DISMISSED")
        verdicts = [review for review in reviews if review["user"] and review["state"] in states]
        verdicts.sort(key=lambda review: (review.get("submitted_at") or "", review["id"]))
        latest = {login_of(review): review for review in verdicts}
        return {author: review for author, review in latest.items() if not review.get("dismissed")}

    def _reviews(self, pull: Pull) -> list[Json]:
        path = f"pulls/{pull.number}/reviews"
        return self._read_once(pull.number, "reviews", lambda: self._api.pages(path))

    def _line_comments(self, pull: Pull, review: Json) -> list[Json]:
        if review.get("comments_count") == 0:
            return []
        path = f"pulls/{pull.number}/reviews/{review['id']}/comments"
        return self._read_once(pull.number, f"lines {review['id']}", lambda: self._api.pages(path))

    def _text_of(self, pull: Pull, review: Json) -> str:
        # Anyone's reply to a comment can be listed under the review too.
        own = (c for c in self._line_comments(pull, review) if login_of(c) == login_of(review))
        kept = (c | {"body": LEFT_OUT} if _is_edited(c) and self.other_editors else c for c in own)
        return with_comments(review["body"] or "", map(self._as_line_comment, kept))

    def _as_line_comment(self, found: Json) -> LineComment:
        return LineComment(found["path"], self._line_of(found), found["body"], found["diff_hunk"])

    @abstractmethod
    def _line_of(self, comment: Json) -> int | None: ...


def login_of(found: Json | None) -> str:
    """Return the author of an issue, PR, comment or review, or "" if that account was deleted."""
    return str(((found or {}).get("user") or {}).get("login", ""))


def _is_edited(found: Json, slack: int = 0) -> bool:
    created, updated = (datetime.fromisoformat(found[at]) for at in ("created_at", "updated_at"))
    return (updated - created).total_seconds() > slack


def _is_a_pull(found: Json) -> bool:
    return bool(found.get("pull_request"))


def _as_issue(found: Json) -> Issue:
    summary = found.get("issue_dependencies_summary") or {}
    return Issue(
        found["id"],
        found["number"],
        login_of(found),
        found["title"],
        found.get("body") or "",
        [label["name"] for label in found["labels"]],
        is_open=found["state"] == "open",
        is_touched=_is_edited(found, slack=1),  # its first labels can come a moment later
        blocker_count=summary.get("total_blocked_by", 0),
    )


def _as_comment(name: str, found: Json) -> Comment:
    text = found.get("body") or ""
    key = KEY.search(text)
    return Comment(
        name,
        login_of(found),
        text,
        datetime.fromisoformat(found["created_at"]),
        is_edited=_is_edited(found),
        key=key[1] if key else "",
    )
