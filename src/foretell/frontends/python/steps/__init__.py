"""What each thing that a function does to a stand-in means for its trace."""
