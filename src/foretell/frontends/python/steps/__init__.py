"""Handles each operation that a traced function applies to a stand-in."""
