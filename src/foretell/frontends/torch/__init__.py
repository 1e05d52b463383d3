"""The costs of PyTorch's operators, on this machine's CPU or on a GPU."""
