"""Tools, skills, and the one path by which a call reaches a tool."""
