"""The door that every call goes through, and the state around it."""
