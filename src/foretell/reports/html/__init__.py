"""A plan or an imported cost graph as one HTML page that works offline."""

from foretell.reports.html.graph_data import graph_page
from foretell.reports.html.plan_data import plan_page

__all__ = ["graph_page", "plan_page"]
