"""What a fused kernel computes, and its analyses. No back end is imported here."""
