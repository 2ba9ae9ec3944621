"""What devorch reads from a forge, and the replies that it posts there."""
