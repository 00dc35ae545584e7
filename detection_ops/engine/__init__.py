"""Plan, then render: annotations follow each step at once, and pixels are drawn at the end."""
