"""Joins the planner, the back ends and the runtime, to run a program."""
