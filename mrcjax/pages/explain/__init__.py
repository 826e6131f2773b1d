"""One question's attention and answers → its page."""
