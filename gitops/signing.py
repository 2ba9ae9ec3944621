"""Sign commits with the user's own git settings."""

import os
from dataclasses import dataclass
from pathlib import Path

from gitops.runner import Git, Output

SECONDS = 60  # a key may wait for a touch or a passphrase that nobody is there to give
SETTINGS = r"^(gpg\.|user\.(signingkey|name|email)$)"


@dataclass(frozen=True)
class Signer:
    settings: dict[str, str]

    @classmethod
    def of(cls, folder: Path) -> "Signer | None":
        """Return a signer if `git commit` in this folder would sign, or else None."""

        def config(*arguments: str) -> Output:
            return Git()("-C", str(folder), "config", *arguments, as_user=True, allow=(0, 1))

        if config("--type=bool", "commit.gpgSign").text != "true":
            return None
        listing = config("-z", "--get-regexp", SETTINGS)
        settings = dict(entry.partition("\n")[::2] for entry in listing.fields)
        key_file = folder / settings.get("user.signingkey", "")
        if settings.get("gpg.format") == "ssh" and os.path.isfile(key_file):  # noqa: PTH113
            settings["user.signingkey"] = str(key_file)  # it may be relative, or the key itself
        return cls(settings)

    @property
    def options(self) -> list[str]:
        settings = {**self.settings, "i18n.commitEncoding": "UTF-8"}
        return [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
