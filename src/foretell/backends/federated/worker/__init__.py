"""The side of a site: it keeps the data, checks each request, and decides what leaves."""
