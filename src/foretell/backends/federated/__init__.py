"""The client of federated sites, their worker, and what both share."""
