"""The hooks that rewritten code calls. Each decides whether a step really runs or is simulated."""
