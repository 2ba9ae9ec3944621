"""Check whether a user's checkout has fallen behind the repository that it was cloned from."""

from gitops.errors import GitError
from gitops.remote import Remote
from gitops.runner import Git

SECONDS = 15


def lag_warning(location: str, branch: str) -> str:
    """Return a warning if the branch is or may be behind its upstream, or else ""."""
    remote = Remote(location, Git())
    git = remote.local
    if not (git and remote.checkout):
        return ""
    fields = "--format=%(upstream:remotename)%00%(upstream:remoteref)%00%(upstream:track)%00"
    name, ref, track = git("for-each-ref", fields, f"refs/heads/{branch}").fields[:3] or [""] * 3
    if name in ("", "."):
        return ""
    behind = (
        f"{branch} in {remote.location} is behind {name}. devorch works from your checkout, so run "
        "`git pull` there first."
    )
    if "behind" in track:
        return behind
    try:
        url = git("remote", "get-url", "--", name, as_user=True).text
        listing = git("ls-remote", "--", url, ref, as_user=True, seconds=SECONDS).text
    except GitError:
        return f"{name} could not be reached, so {branch} in your checkout may be behind it."
    tip = listing.partition("\t")[0]
    is_ancestor = ("merge-base", "--is-ancestor", tip, f"refs/heads/{branch}")
    has_it = (
        not tip or git(*is_ancestor, env={"GIT_NO_LAZY_FETCH": "1"}, allow=(0, 1, 128)).status == 0
    )
    return "" if has_it else behind
