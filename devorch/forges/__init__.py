"""What devorch reads from a forge, and the comments that it posts there."""
