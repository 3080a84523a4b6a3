"""What each release stored opens, whole, with today's code. There is a module for each format."""
