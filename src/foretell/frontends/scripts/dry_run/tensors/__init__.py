"""PyTorch in a dry run. Only `import_hook` may be imported before the script imports PyTorch."""
