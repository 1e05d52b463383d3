"""Chooses where each instruction runs: one pass, with one memo table, for every back end."""
