"""Turns replies into the HTML that the viewer shows, and finds what the grader read in them."""
