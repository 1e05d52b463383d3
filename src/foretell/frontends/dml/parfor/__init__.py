"""Whether the iterations of a parfor are independent."""
