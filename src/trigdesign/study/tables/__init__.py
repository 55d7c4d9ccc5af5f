"""The tables of a study and of a leaderboard."""
