"""`SkillsAgent`, its sessions, and the one loop."""
