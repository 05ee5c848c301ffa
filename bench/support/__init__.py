"""What a few of the reports share. What most of them need is one folder up."""
