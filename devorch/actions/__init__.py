"""Actions: every command, commit, push, PR and merge is proposed, decided and recorded here."""
