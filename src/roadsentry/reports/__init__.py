"""HTML reports that need no network, and the tables that they share with the terminal."""
